package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

func (a *app) listVerb() *cobra.Command {
	var filter repo.Filter
	cmd := &cobra.Command{Use: "list", Short: "List runs, newest first", Args: noArgs}
	cmd.Flags().StringVar(&filter.Job, "job", "", "only runs of this `job`")
	status := cmd.Flags().String("status", "", "only runs in this `status`, such as failed")
	var statuses []string
	for _, known := range repo.ExecutionStatuses() {
		statuses = append(statuses, strings.ToLower(string(known)))
	}
	offer(cmd, "status", statuses...)
	_ = cmd.RegisterFlagCompletionFunc("job", a.completeJobName) // the flag exists
	limit := cmd.Flags().Uint("limit", 20, "at most `N` runs; 0 for all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filter.Status, filter.Limit = repo.Status(strings.ToUpper(*status)), int(*limit)
		if *status != "" && !slices.Contains(statuses, strings.ToLower(*status)) {
			return flow.Refuse(fmt.Errorf("--status must be one of %s", strings.Join(statuses, ", ")))
		}
		e, err := a.open(cmd.Context())
		if err != nil {
			return err
		}
		runs, err := listRuns(cmd.Context(), e.Store, filter)
		if err != nil {
			return err
		}
		if a.json || len(runs) == 0 {
			return say(a, map[string][]listed{"executions": runs}, "no runs")
		}
		rows := [][]string{{"ID", "JOB", "STATUS", "STARTED", "TIME", "PARAMETERS"}}
		for _, run := range runs {
			rows = append(rows, []string{
				fmt.Sprint(run.ID), run.Job, run.status(), run.StartedAt.Local().Format(time.DateTime),
				span(run.Seconds), cell(a.paramWords(run.Execution), 100),
			})
		}
		return printTable(a.stdout, "rlllr", rows)
	}
	return cmd
}

// listed is a run in a list.
type listed struct {
	*repo.Execution
	Rejected int64 `json:"rejected"`
}

func listRuns(ctx context.Context, store *repo.Store, filter repo.Filter) ([]listed, error) {
	executions, err := store.Executions(ctx, filter)
	if err != nil {
		return nil, err
	}
	ids := make([]int64, len(executions))
	for i, e := range executions {
		ids[i] = e.ID
	}
	rejected, err := store.Rejected(ctx, ids)
	runs := make([]listed, len(rejected))
	for i := range runs {
		runs[i] = listed{executions[i], rejected[i]}
	}
	return runs, err
}

// status tells a run that has only come to its end, as a dry run always does, from one that found no fault.
func (l listed) status() string {
	if l.Status == repo.Completed && l.Rejected > 0 {
		return fmt.Sprintf("%s (%s rejected)", l.Status, humanize.Comma(l.Rejected))
	}
	return statusWord(l.Execution)
}
