package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/flow"
)

func (a *app) workerVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run partitions that managers publish on NATS",
		Long: `Run partitions that managers publish on NATS, until a signal comes. Workers may
join and leave at any time. They need the managers' database and NATS, and must
see input files at the same paths.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.natsURL == "" {
				return flow.Refuse(flow.Hint(errors.New("a worker needs a NATS server"),
					"give --nats-url or NATS_URL; a manager that is given none runs workers itself"))
			}
			a.logResident()
			ctx := cmd.Context()
			e, err := a.connect(ctx)
			if err != nil {
				return ignoreInterrupt(cmd, err)
			}
			name, wait, err := e.StartWorker(ctx)
			if err != nil {
				return ignoreInterrupt(cmd, err)
			}
			a.log.InfoContext(ctx, "worker ready", "worker", name, "slots", a.slots, "jobs", a.jobs.Queues())
			wait()
			a.log.InfoContext(ctx, "worker done", "worker", name)
			return nil
		},
	}
	a.addSlotsFlag(cmd)
	return cmd
}

func (a *app) serveVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Manage detached runs, and adopt those that lose their manager",
		Long: `Manage the runs that were started with --detach, and adopt those whose manager
has died. Any number may serve at once. On a signal, runs are handed over, not stopped.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.logResident()
			e, err := a.connect(cmd.Context())
			if err == nil {
				err = e.Serve(cmd.Context())
			}
			return ignoreInterrupt(cmd, err)
		},
	}
	a.addSlotsFlag(cmd)
	return cmd
}

// ignoreInterrupt makes a signal the ordinary way for a resident process to end,
// even while it is starting.
func ignoreInterrupt(cmd *cobra.Command, err error) error {
	if cmd.Context().Err() != nil {
		return nil
	}
	return err
}
