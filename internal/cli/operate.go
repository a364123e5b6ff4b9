package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/flow"
)

func (a *app) stopVerb() *cobra.Command {
	const more = "What it has committed stays. The command that began it, or restart, resumes it."
	return a.idVerb("stop", "Stop a run at its next checkpoint, and wait for that", more, func(ctx context.Context, e *engine.Engine, id int64) error {
		if err := e.Stop(ctx, id); err != nil {
			return err
		}
		if err := e.AwaitStop(ctx, id); err != nil {
			return err
		}
		return a.sayStatus(ctx, e, id)
	})
}

func (a *app) abandonVerb() *cobra.Command {
	const more = "It can then no longer be resumed. Rows that it has added to your tables stay.\nStop it first if it is running."
	return a.idVerb("abandon", "Give up an unfinished run, and remove what it had staged", more, func(ctx context.Context, e *engine.Engine, id int64) error {
		if err := e.Abandon(ctx, id); err != nil {
			return err
		}
		return a.sayStatus(ctx, e, id)
	})
}

func (a *app) sayStatus(ctx context.Context, e *engine.Engine, id int64) error {
	report, err := e.Store.Report(ctx, id)
	if err != nil {
		return err
	}
	return say(a, report, "run %d is %s", id, report.Status)
}

func (a *app) pruneVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete the history of old runs",
		Long: `Delete the history of runs that completed or were abandoned long ago, with their
rejects. Runs that can be resumed stay, and a completed run of a job that is not
repeatable still counts as done.`,
		Args: noArgs,
	}
	olderThan := cmd.Flags().String("older-than", "30d", "the least `age` since they ended, such as 90d or 12h")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		age, err := parseAge(*olderThan)
		if err != nil {
			return flow.Refuse(fmt.Errorf("--older-than %q is not an age such as 90d or 12h", *olderThan))
		}
		e, err := a.open(cmd.Context())
		if err != nil {
			return err
		}
		runs, err := e.Prune(cmd.Context(), age)
		if err != nil {
			return err
		}
		return say(a, map[string]int{"pruned": runs}, "runs pruned: %d", runs)
	}
	return cmd
}

func parseAge(text string) (time.Duration, error) {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err
	}
	age, err := time.ParseDuration(text)
	if age < 0 {
		return 0, errors.New("negative")
	}
	return age, err
}
