// Package cli is the command line: it parses, wires and prints. Results go to
// stdout; progress, logs and errors go to stderr.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/jobfile"
	"github.com/windrow-batch/windrow/internal/manager"
)

// The exit codes.
const (
	exitCompleted = iota
	exitFailed
	exitRefused
	exitStopped
	exitAlreadyCompleted
)

// app is what the verbs share.
type app struct {
	jobs    flow.Catalog
	stdout  io.Writer
	stderr  *console
	log     *slog.Logger
	level   slog.LevelVar
	started bool // the command line was understood
	printed bool // the JSON object has been written
	closers []func()
	notes   []string // for stderr, once its first line has named the database

	json    bool
	verbose bool
	connection
}

// Manager runs the whole command line for jobs, and returns the exit code.
func Manager(jobs ...*flow.Job) int {
	return execute(jobs, func(a *app) *cobra.Command {
		root := &cobra.Command{
			Use:   filepath.Base(os.Args[0]),
			Short: "Batch jobs for Postgres that survive anything",
			Long: `Batch jobs for Postgres that survive anything.

With no database given, a private Postgres keeps the data. With no NATS given,
workers run in this process. After any failure, the same command resumes.

Exit codes: 0 completed, 1 failed, 2 refused before starting, 3 stopped,
4 already completed.`,
			Example: `  manager load orders.csv --table orders
  manager sql 'SELECT count(*) FROM orders'
  manager export --table orders --out orders.jsonl
  manager jobs`,
		}
		for _, group := range []struct {
			title string
			verbs []*cobra.Command
		}{
			{"Run:", []*cobra.Command{a.runVerb(), a.loadVerb(), a.exportVerb(), a.restartVerb(), a.stopVerb(), a.abandonVerb()}},
			{"Look:", []*cobra.Command{a.listVerb(), a.statusVerb(), a.rejectsVerb(), a.jobsVerb(), a.validateVerb(), a.workersVerb(), a.sqlVerb()}},
			{"Operate:", []*cobra.Command{a.serveVerb(), a.workerVerb(), a.dbVerb(), a.migrateVerb(), a.pruneVerb()}},
		} {
			root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
			for _, verb := range group.verbs {
				verb.GroupID = group.title
				root.AddCommand(verb)
			}
		}
		return root
	})
}

// Worker runs the worker's command line for jobs, and returns the exit code.
func Worker(jobs ...*flow.Job) int {
	return execute(jobs, func(a *app) *cobra.Command {
		root := a.workerVerb()
		root.Use = filepath.Base(os.Args[0])
		return root
	})
}

func execute(jobs []*flow.Job, build func(*app) *cobra.Command) int {
	delayFirstCollection()
	a := &app{stdout: os.Stdout, stderr: &console{out: os.Stderr}}
	a.log = slog.New(&plainHandler{out: a.stderr, level: &a.level})
	var err error
	if a.jobs, err = engine.Index(jobs...); err != nil {
		return a.exit(flow.Refuse(err))
	}

	a.jobs.Compile = jobfile.Compile

	cobra.EnableCommandSorting = false
	root := build(a)
	root.AddCommand(a.versionVerb())
	addCompletionVerb(root)
	root.SetHelpCommand(helpVerb())
	root.SetUsageFunc(a.usage)
	root.Version, root.SilenceUsage, root.SilenceErrors = version(), true, true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if a.verbose {
			a.level.Set(slog.LevelDebug)
		}
		err := errors.Join(cmd.ValidateFlagGroups(), a.check(cmd))
		a.started = err == nil
		return err
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as one JSON object")
	root.PersistentFlags().BoolVarP(&a.verbose, "verbose", "v", false, "log in detail")
	a.addFlags(root)
	if len(os.Args) > 1 && strings.HasPrefix(os.Args[1], cobra.ShellCompRequestCmd) {
		prepareCompletion(root)
	}

	ctx := interruptible(a.stderr)
	verb, err := root.ExecuteContextC(ctx)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		if _, begun := errors.AsType[resumable](err); !begun {
			err = errInterrupted
		}
	}
	for i := len(a.closers) - 1; i >= 0; i-- {
		a.closers[i]()
	}
	if err != nil && !a.started {
		a.json = a.json || slices.Contains(os.Args[1:], "--json") // parsing may have ended before it
		err = a.misuse(verb, err)
	}
	return a.exit(err)
}

// printError masks passwords, as a URL in the wrong place of a command line is quoted by whatever refuses it.
func (a *app) printError(label string, err error) {
	fmt.Fprintf(a.stderr, "%s%s\n", label, printable(flow.Redact(err.Error())))
	if hint := flow.HintOf(err); hint != "" {
		fmt.Fprintf(a.stderr, "hint:  %s\n", printable(hint))
	}
}

// exit reports err, and chooses the exit code.
func (a *app) exit(err error) int {
	if err == nil {
		return exitCompleted
	}
	code, label := exitFailed, "error: "
	if _, done := errors.AsType[*manager.AlreadyCompleted](err); done {
		code, label = exitAlreadyCompleted, ""
	} else if errors.Is(err, flow.ErrStopped) || errors.Is(err, context.Canceled) {
		code, label = exitStopped, ""
	} else if errors.Is(err, flow.ErrRefused) {
		code = exitRefused
	}
	a.printError(label, err)
	if r, ok := errors.AsType[resumable](err); ok {
		fmt.Fprintf(a.stderr, "to resume: %s\n", r.command)
	}
	if a.json && !a.printed {
		_ = printJSON(a, struct {
			Error string `json:"error"`
			Hint  string `json:"hint,omitempty"`
		}{flow.Redact(err.Error()), flow.HintOf(err)}) // the exit code is already that of a failure
	}
	return code
}
