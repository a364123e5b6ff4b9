package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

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
		runs, err := e.Store.Executions(cmd.Context(), filter)
		if err != nil {
			return err
		}
		if a.json || len(runs) == 0 {
			return say(a, map[string][]*repo.Execution{"executions": runs}, "no runs")
		}
		rows := [][]string{{"ID", "JOB", "STATUS", "STARTED", "TIME", "PARAMETERS"}}
		for _, run := range runs {
			rows = append(rows, []string{
				fmt.Sprint(run.ID), run.Job, statusWord(run), run.StartedAt.Local().Format(time.DateTime),
				span(run.Seconds), cell(a.paramWords(run), 100),
			})
		}
		return printTable(a.stdout, "rlllr", rows)
	}
	return cmd
}
