package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/jobfile"
	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/pkg/repo"
)

func (a *app) runVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run JOB|FILE.yaml [name=value ...]",
		Short: "Run a job or a job file, or resume it",
		Long: `Run a job. If the same job and parameters have run before and did not complete,
the run is resumed; if they are running now, it is joined. The jobs command
lists the jobs and their parameters; the validate command checks a job file.`,
		Example: `  manager run JOB file=input.jsonl --max-rejects 10
  manager run nightly.yaml day=2025-01-31`,
		Args:              needs("the name of a job, or the path of a job file", true),
		ValidArgsFunction: a.completeRun,
	}
	flags := a.addRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		job, params, err := a.findJob(args[0], args[1:])
		if err != nil {
			return err
		}
		return a.run(cmd.Context(), flags, job, params)
	}
	return cmd
}

func (a *app) findJob(name string, words []string) (*flow.Job, flow.JSON, error) {
	if jobfile.IsFile(name) {
		job, params, err := jobfile.Open(name, a.expandHome(nil, words))
		if _, mistaken := errors.AsType[*jobfile.Mistakes](err); mistaken && !isYAML(name) {
			err = flow.Hint(err, "if it holds data, and not a job: "+command("load", name, "--table", "NAME"))
		}
		return job, params, err
	}
	job, err := a.jobs.Find(name, "")
	if err != nil {
		return nil, nil, err
	}
	params, err := job.Parse(nil, a.expandHome(job.Params, words))
	return job, params, flow.Refuse(err)
}

func (a *app) run(ctx context.Context, flags *runFlags, job *flow.Job, params flow.JSON) error {
	return a.launch(ctx, flags, sameCommand, func(e *engine.Engine) (*manager.Launch, error) {
		flags.Job, flags.Params = job, params
		return e.Submit(ctx, flags.Request)
	})
}

func (a *app) restartVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart ID [name=value ...]",
		Short: "Resume a run that failed or was stopped",
		Long:  "Resume a run that failed or was stopped, with its stored parameters and flags.\nThose that do not identify the run may be changed.",
		Args:  needsID(true),
		Example: `  manager restart 12
  manager restart 12 --max-rejects 100`,
	}
	flags := a.addRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := parseID(args[0])
		if err != nil {
			return err
		}
		resume := func(id int64) string { return command("restart", fmt.Sprint(id)) }
		return a.launch(cmd.Context(), flags, resume, func(e *engine.Engine) (*manager.Launch, error) {
			return e.Restart(cmd.Context(), id, args[1:], flags.Request)
		})
	}
	return cmd
}

// launch submits a run, and shows it to its end.
func (a *app) launch(ctx context.Context, flags *runFlags, resume func(id int64) string, submit func(*engine.Engine) (*manager.Launch, error)) error {
	connect := a.connect
	if flags.Detach {
		connect = a.open
	}
	e, err := connect(ctx)
	if err != nil {
		return err
	}
	launch, err := submit(e)
	if done, ok := errors.AsType[*manager.AlreadyCompleted](err); ok {
		return a.alreadyCompleted(ctx, e, done.ID, flags.okIfDone, err)
	} else if err != nil {
		return err
	}
	switch {
	case launch.Joined:
		fmt.Fprintf(a.stderr, "run %d has not ended: joining it\n", launch.ID)
	case launch.Resumes != 0:
		fmt.Fprintf(a.stderr, "run %d: resuming run %d\n", launch.ID, launch.Resumes)
	default:
		fmt.Fprintf(a.stderr, "run %d: started\n", launch.ID)
	}
	if flags.Detach {
		report, err := e.Store.Report(ctx, launch.ID)
		if err != nil {
			return err
		}
		return say(a, report, "%d", launch.ID)
	}

	report, err := a.follow(ctx, e, launch)
	if err != nil {
		return resumable{err, resume(launch.ID)}
	}
	if err := a.printReport(report); err != nil {
		return err
	}
	a.printPointers(report)
	if outcome := report.Outcome(); outcome != nil {
		fmt.Fprintln(a.stderr)
		return resumable{outcome, resume(launch.ID)}
	}
	return nil
}

func (a *app) alreadyCompleted(ctx context.Context, e *engine.Engine, id int64, ok bool, answer error) error {
	if a.json {
		report, err := e.Store.Report(ctx, id)
		if err == nil {
			err = printJSON(a, report)
		}
		if err != nil {
			return err
		}
	}
	if ok {
		fmt.Fprintln(a.stderr, answer)
		return nil
	}
	return answer
}

// follow shows progress until the run ends. When interrupt ends, it asks for a stop.
func (a *app) follow(interrupt context.Context, e *engine.Engine, launch *manager.Launch) (*repo.Report, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(interrupt))
	defer cancel()
	defer context.AfterFunc(interrupt, func() {
		fmt.Fprintln(a.stderr, "stopping at the next checkpoint; a second signal quits")
		for flow.IsOutage(e.Stop(ctx, launch.ID)) && flow.Sleep(ctx, time.Second) == nil {
			continue
		}
	})()
	defer a.showProgress(ctx, e.Store, launch.ID)()
	return e.Follow(ctx, launch)
}

// printPointers says how to look at what a run has left.
func (a *app) printPointers(report *repo.Report) {
	var rejected int64
	for _, step := range report.Steps {
		rejected += step.Rejected
	}
	if rejected > 0 {
		fmt.Fprintf(a.stderr, "\nSee the records that were set aside (%d):\n  %s\n", rejected, command("rejects", fmt.Sprint(report.ID)))
	}
	if report.Status != repo.Completed {
		return
	}
	var queries, paths []string
	for _, target := range report.Targets {
		if table, ok := strings.CutPrefix(target, flow.TableTarget); ok {
			queries = append(queries, command("sql", "SELECT * FROM "+table+" LIMIT 5"))
		} else if path, ok := strings.CutPrefix(target, flow.FileTarget); ok {
			paths = append(paths, filepath.Dir(path))
		}
	}
	if paths != nil {
		fmt.Fprintf(a.stderr, "\nThe files are in:\n  %s\n", printable(strings.Join(slices.Compact(paths), "\n  ")))
	}
	if queries == nil {
		return
	}
	fmt.Fprintf(a.stderr, "\nLook at the rows:\n  %s\n", printable(strings.Join(queries, "\n  ")))
	if a.private() {
		fmt.Fprintf(a.stderr, "  %s    # prints a URL for psql and other tools\n", command("db"))
	}
}

// resumable is the error of a run that a command would go on with.
type resumable struct {
	error
	command string
}

func (r resumable) Unwrap() error { return r.error }

func sameCommand(int64) string {
	var words []string
	for _, word := range os.Args[1:] {
		if name, _, _ := strings.Cut(word, "="); name != "--again" {
			words = append(words, word)
		}
	}
	return commandLine(words)
}
