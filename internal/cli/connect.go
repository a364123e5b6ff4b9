package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/embedded"
	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/messaging"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// connection is the flags that say what to connect to. The environment is not made
// their default, since --help would show its passwords.
type connection struct {
	databaseURL, natsURL, stateSchema string
	slots                             int
	slotsGiven                        bool
	launcher                          launcherFlags
}

func (c *connection) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&c.databaseURL, "database-url", "", "Postgres `URL` (or DATABASE_URL, PGHOST, PGSERVICE); by default a private Postgres")
	flags.StringVar(&c.natsURL, "nats-url", "", "NATS `URL` (or NATS_URL); without one, a manager runs workers itself")
	flags.StringVar(&c.stateSchema, "state-schema", "", "`schema` of Windrow's own tables (or WINDROW_STATE_SCHEMA); by default windrow")
}

func (c *connection) addSlotsFlag(cmd *cobra.Command) {
	cmd.Flags().IntVar(&c.slots, "slots", engine.DefaultSlots(), "work on `N` partitions at once in this process")
}

// addWorkerFlags is for the verbs that drive runs.
func (c *connection) addWorkerFlags(cmd *cobra.Command) {
	c.addSlotsFlag(cmd)
	c.launcher.add(cmd)
}

// check fills in what the flags leave to the environment.
func (c *connection) check(cmd *cobra.Command) error {
	for _, name := range []string{"database-url", "nats-url", "state-schema"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name) // an unset variable must not send the work elsewhere
		}
	}
	if c.slotsGiven = cmd.Flags().Changed("slots"); c.slotsGiven && (c.slots < 1 || c.slots > 1000) {
		return errors.New("--slots must be from 1 to 1000")
	}
	c.databaseURL = cmp.Or(c.databaseURL, os.Getenv("DATABASE_URL"))
	c.natsURL = cmp.Or(c.natsURL, os.Getenv("NATS_URL"))
	c.stateSchema = cmp.Or(c.stateSchema, os.Getenv("WINDROW_STATE_SCHEMA"), repo.DefaultSchema)
	return c.launcher.check(cmd)
}

func (c *connection) private() bool {
	return c.databaseURL == "" && os.Getenv("PGHOST") == "" && os.Getenv("PGSERVICE") == ""
}

// database settles which database is meant, starting the private one if need be, and says so.
func (a *app) database(ctx context.Context) (*pgxpool.Config, error) {
	address, note := a.databaseURL, ""
	if a.private() {
		home, err := embedded.Home()
		if err != nil {
			return nil, err
		}
		server, err := embedded.OpenPostgres(ctx, home, a.log)
		if err != nil {
			return nil, err
		}
		a.closers = append(a.closers, func() {
			if err := server.Close(); err != nil {
				a.log.WarnContext(ctx, "cannot shut the private Postgres down", "error", err)
			}
		})
		address, note = server.URL, " (private, in "+home+")"
		if os.Getenv("PGDATABASE") != "" {
			a.notes = append(a.notes, "PGDATABASE alone does not choose a server; to use that database, set PGHOST too")
		}
	}
	config, err := pgxpool.ParseConfig(address)
	if err != nil {
		// The parser's message may quote the password.
		cause := "it is not well formed"
		if pathErr, ok := errors.AsType[*os.PathError](err); ok {
			cause = pathErr.Error()
		}
		return nil, flow.Refuse(flow.Hint(errors.New("the database URL or service cannot be used: "+cause),
			"write it as postgres://USER:PASSWORD@HOST:5432/DATABASE, with special characters percent-encoded"))
	}
	fmt.Fprintf(a.stderr, "database: %s%s\n", engine.Describe(config), note)
	for _, note := range a.notes {
		fmt.Fprintf(a.stderr, "note: %s\n", printable(note))
	}
	return config, nil
}

// open connects to the state, which is all that looking at runs needs.
func (a *app) open(ctx context.Context) (*engine.Engine, error) { return a.start(ctx, engine.Open) }

func (a *app) start(ctx context.Context, open func(context.Context, engine.Config) (*engine.Engine, error)) (*engine.Engine, error) {
	database, err := a.database(ctx)
	if err != nil {
		return nil, err
	}
	config := engine.Config{Database: database, StateSchema: a.stateSchema, NATSURL: a.natsURL, Jobs: a.jobs, Log: a.log}
	if a.slotsGiven {
		config.Slots = a.slots
	}
	e, err := open(ctx, config)
	if err == nil {
		a.closers = append(a.closers, e.Close)
	}
	return e, err
}

// connect also joins NATS, or starts it, to drive runs or work on them.
func (a *app) connect(ctx context.Context) (*engine.Engine, error) {
	if a.launcher.launches() {
		e, err := a.open(ctx)
		if err != nil {
			return nil, err
		}
		return e, a.startLauncher(ctx, e)
	}
	return a.start(ctx, func(ctx context.Context, config engine.Config) (*engine.Engine, error) {
		if a.natsURL != "" {
			fmt.Fprintf(a.stderr, "NATS: %s\n", messaging.Redact(a.natsURL))
		}
		return engine.Connect(ctx, config)
	})
}
