package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// idVerb makes a verb that acts on one run.
func (a *app) idVerb(name, short, more string, act func(ctx context.Context, e *engine.Engine, id int64) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " ID", Short: short, Long: short + ".\n" + more, Args: needsID(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := parseID(args[0])
			if err != nil {
				return err
			}
			e, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			return act(cmd.Context(), e, id)
		},
	}
}

func (a *app) statusVerb() *cobra.Command {
	const more = "Counts are sums over all attempts. The exit code is 0 however the run has gone."
	return a.idVerb("status", "Show a run and its steps", more, func(ctx context.Context, e *engine.Engine, id int64) error {
		report, err := e.Store.Report(ctx, id)
		if err != nil {
			return err
		}
		if err := a.printReport(report); err != nil || a.json {
			return err
		}
		fmt.Fprintln(a.stdout)
		for _, line := range [][2]string{
			{"parameters", a.paramWords(report.Execution)}, {"started", report.StartedAt.Local().Format(time.DateTime)},
			{"waiting", report.Waiting}, {"error", report.Error}, {"hint", report.Hint},
		} {
			if line[1] != "" {
				fmt.Fprintf(a.stdout, "%-11s %s\n", line[0]+":", printable(line[1]))
			}
		}
		return nil
	})
}

// printReport prints the table of a run's counts and times.
func (a *app) printReport(report *repo.Report) error {
	if a.json {
		return printJSON(a, report)
	}
	rows := [][]string{{"STEP", "STATUS", "READ", "WRITTEN", "FILTERED", "REJECTED", "TIME"}}
	for _, step := range report.Steps {
		status := string(step.Status)
		if step.Status == repo.Started {
			status += fmt.Sprintf(" %.0f%%", 100*step.Progress)
		}
		rows = append(rows, []string{
			step.Name, status, humanize.Comma(step.Read), humanize.Comma(step.Written),
			humanize.Comma(step.Filtered), humanize.Comma(step.Rejected), span(step.Seconds),
		})
	}
	fmt.Fprintf(a.stdout, "\nrun %d of %s: %s after %s\n\n", report.ID, report.Job, statusWord(report.Execution), span(report.Seconds))
	err := printTable(a.stdout, "llrrrrr", rows)
	for _, step := range report.Steps {
		if m := step.Merged; m != nil {
			fmt.Fprintf(a.stdout, "\n%s: %s new, %s changed, %s unchanged\n", step.Name, humanize.Comma(m.New), humanize.Comma(m.Changed), humanize.Comma(m.Unchanged))
		}
	}
	return err
}

func statusWord(e *repo.Execution) string {
	if e.Orphaned {
		return string(e.Status) + " (no manager)"
	}
	return string(e.Status)
}
