package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/launcher"
	"github.com/windrow-batch/windrow/internal/monitor"
	"github.com/windrow-batch/windrow/pkg/repo"
)

func (a *app) workerVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run partitions that managers publish on NATS",
		Long: `Run partitions that managers publish on NATS, until a signal comes. Workers may
join and leave at any time. They need the managers' database and NATS, and must
see input files at the same paths.

With --execution and --partition, as a launcher gives them, run that one and exit.`,
		Args: noArgs,
	}
	a.addSlotsFlag(cmd)
	flags := cmd.Flags()
	listen := flags.String("listen", "", "serve /metrics, /healthz and /readyz at this `address`, such as 127.0.0.1:9090")
	check := flags.String("check", "", "only ask the worker that listens at this `address` whether it is ready")
	execution := flags.Int64("execution", 0, "the `id` of the run that --partition belongs to")
	partition := flags.Int64("partition", 0, "run only the partition with this `id`, with no NATS")
	name := flags.String("name", "", "with --partition: the worker's `name`")
	cmd.MarkFlagsRequiredTogether("execution", "partition")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *check != "" {
			return monitor.Check(cmd.Context(), *check)
		}
		a.logResident()
		if flags.Changed("partition") {
			return ignoreInterrupt(cmd, a.workOnce(cmd.Context(), cmp.Or(*name, repo.NewName()), *execution, *partition))
		}
		return ignoreInterrupt(cmd, a.work(cmd.Context(), *listen))
	}
	return cmd
}

func (a *app) work(ctx context.Context, listen string) error {
	if a.natsURL == "" {
		return flow.Refuse(flow.Hint(errors.New("a worker needs a NATS server"),
			"give --nats-url or NATS_URL; a manager that is given none runs workers itself"))
	}
	e, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if listen != "" {
		address, stop, err := monitor.New(e).ServeWorker(ctx, listen)
		if err != nil {
			return err
		}
		defer stop()
		a.log.InfoContext(ctx, "serving metrics and health", "address", address)
	}
	name, wait, err := e.StartWorker(ctx)
	if err != nil {
		return err
	}
	a.log.InfoContext(ctx, "worker ready", "worker", name, "slots", a.slots, "jobs", a.jobs.Queues())
	wait()
	a.log.InfoContext(ctx, "worker done", "worker", name)
	return nil
}

func (a *app) workOnce(ctx context.Context, name string, execution, partition int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if os.Getenv(launcher.ParentPipeEnv) != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // it ends, in whatever way, when the manager does
			cancel()
			time.Sleep(repo.LeaseTime)
			_ = syscall.Kill(0, syscall.SIGKILL) // a step that will not stop, and all that it has started
		}()
	}
	a.slots, a.slotsGiven = 1, true
	e, err := a.open(ctx)
	if err != nil {
		return err
	}
	return e.RunPartition(ctx, name, execution, partition)
}

// ignoreInterrupt makes a signal the ordinary way for a resident process to end,
// even while it is starting.
func ignoreInterrupt(cmd *cobra.Command, err error) error {
	if cmd.Context().Err() != nil {
		return nil
	}
	return err
}
