package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

func (a *app) dbVerb() *cobra.Command {
	return &cobra.Command{
		Use: "db", Short: "Keep the private Postgres up, and print its URL for other tools", Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !a.private() {
				return flow.Refuse(flow.Hint(errors.New("a database is configured, so the private Postgres is not in use"),
					"unset DATABASE_URL, PGHOST and PGSERVICE to use it"))
			}
			config, err := a.database(cmd.Context())
			if err != nil {
				return err
			}
			if err := say(a, map[string]string{"url": config.ConnString()}, "%s", config.ConnString()); err != nil {
				return err
			}
			fmt.Fprintln(a.stderr, "it stays up until you press Ctrl-C")
			<-cmd.Context().Done()
			return nil
		},
	}
}

func (a *app) migrateVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create or upgrade Windrow's own tables",
		Long:  "Create or upgrade Windrow's own tables. Every command does so when it needs to;\nthis one is for doing it ahead, or as another role.",
		Args:  noArgs,
	}
	printOnly := cmd.Flags().Bool("print", false, "print the SQL, and connect to nothing")
	from := cmd.Flags().Int("from", 0, "with --print: the `version` that the database has now")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("from") && !*printOnly {
			return flow.Refuse(errors.New("--from goes with --print; a database knows its own version"))
		}
		if *printOnly {
			script, err := repo.Script(a.stateSchema, *from)
			if err != nil {
				return flow.Refuse(err)
			}
			return say(a, map[string]string{"sql": script}, "%s", script)
		}
		e, err := a.open(cmd.Context())
		if err != nil {
			return err
		}
		version, err := e.Store.Version(cmd.Context())
		if err != nil {
			return err
		}
		return say(a, map[string]int{"version": version}, "the state in the schema %s is at version %d", a.stateSchema, version)
	}
	return cmd
}
