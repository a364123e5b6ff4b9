package cli

import "github.com/spf13/cobra"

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

