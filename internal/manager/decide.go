package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// decide holds the rules for what the same command does the second time.
func (l *launching) decide(ctx context.Context, r *repo.Registry) error {
	l.launch = &Launch{job: l.Job, binding: &l.binding, settings: l.Settings, detached: l.Detach}
	last, err := r.Latest(ctx, l.Job.Name, l.binding.Key)
	if err != nil {
		return err
	}
	same := last != nil && sameVersions(last.Inputs, l.binding.Inputs) && slices.Equal(last.Targets, l.targets) &&
		last.Revision == l.Job.Revision
	if l.restart != 0 && (!same || last.ID != l.restart) {
		return flow.Refuse(flow.Hint(fmt.Errorf("run %d cannot be restarted with another input or other identifying parameters", l.restart),
			"start a new run with the run command"))
	}
	switch {
	case last == nil, last.Status == repo.Abandoned:
	case last.Status == repo.Completed:
		if !l.Job.Repeatable && !l.Again {
			return flow.Hint(&AlreadyCompleted{last.ID}, "to do it once more, add --again")
		}
	case !same, l.Again:
	case last.Live() && last.Status != repo.Stopping:
		l.launch.ID, l.launch.Joined = last.ID, true
		return checkOutline(l.Job, last)
	default:
		return l.resume(ctx, r, last)
	}
	return l.startAfresh(ctx, r, last)
}

func sameVersions(a, b []flow.Input) bool {
	return slices.EqualFunc(a, b, func(a, b flow.Input) bool { return a.Digest == b.Digest && a.Version == b.Version })
}

func checkOutline(job *flow.Job, e *repo.Execution) error {
	if steps := job.Root.Steps(); !slices.Equal(steps, e.Outline) {
		return flow.Refuse(flow.Hint(fmt.Errorf("run %d has the steps %q, and this build of %s has %q", e.ID, e.Outline, job.Name, steps),
			"use the build that began it, or start over with --again"))
	}
	return nil
}

func (l *launching) resume(ctx context.Context, r *repo.Registry, last *repo.Execution) error {
	if l.Job.NoRestart {
		return flow.Refuse(flow.Hint(fmt.Errorf("run %d did not complete, and the job %s is not restartable", last.ID, l.Job.Name),
			"to start over, add --again"))
	}
	if err := errors.Join(checkOutline(l.Job, last), retire(ctx, r, last, "is stopping")); err != nil {
		return err
	}
	l.launch.Resumes = last.ID
	return l.begin(ctx, r, last.Instance)
}

// startAfresh begins a new instance in place of any unfinished one for the same
// content or the same locations.
func (l *launching) startAfresh(ctx context.Context, r *repo.Registry, last *repo.Execution) error {
	atPath, err := r.LatestAt(ctx, l.Job.Name, l.binding.Locator)
	if err != nil {
		return err
	}
	earlier := []*repo.Execution{last}
	if last == nil || atPath != nil && atPath.ID != last.ID {
		earlier = append(earlier, atPath)
	}
	for _, e := range earlier {
		if e != nil && e.Status != repo.Completed {
			if err := l.supersede(ctx, r, e); err != nil {
				return err
			}
		}
	}
	if l.objection != nil && !l.launch.cleared {
		return l.objection
	}
	instance, err := r.NewInstance(ctx, l.Job, l.binding, l.targets)
	if err != nil {
		return err
	}
	return l.begin(ctx, r, instance)
}

func (l *launching) supersede(ctx context.Context, r *repo.Registry, e *repo.Execution) error {
	if err := retire(ctx, r, e, "is still running with these parameters, or with an earlier version of this input"); err != nil {
		return err
	}
	// First, so that no worker can commit any more; a refusal takes it back.
	if err := r.Abandon(ctx, e); err != nil {
		return err
	}
	appended, err := r.Appended(ctx, e.Instance)
	if appended && l.Job.Undo != nil {
		var undone bool
		undone, err = r.Undo(ctx, e.Instance, func(tx pgx.Tx) (bool, error) { return l.Job.Undo(ctx, l.env(e), tx) })
		if appended = !undone; undone && errors.Is(l.objection, flow.ErrOccupied) {
			l.launch.cleared = true
		}
	}
	if err != nil {
		return err
	}
	if appended && !l.Again && !l.Job.Repeatable {
		why := "its input or its definition has changed since"
		if e.Status == repo.Abandoned {
			why = "it was abandoned"
		}
		return flow.Refuse(flow.Hint(fmt.Errorf("run %d wrote part of its output, and cannot be resumed: %s", e.ID, why),
			fmt.Sprintf("see what it wrote with: status %d; remove those rows, or they will be doubled; then add --again", e.ID)))
	}
	return nil
}

// retire ends e if it is live and has lost its manager.
func retire(ctx context.Context, r *repo.Registry, e *repo.Execution, why string) error {
	switch {
	case !e.Live():
		return nil
	case !e.Orphaned:
		return &busy{e, why}
	case e.Status == repo.Stopping:
		return r.End(ctx, e.ID, flow.ErrStopped)
	}
	return r.End(ctx, e.ID, errors.New("its manager was lost, and a later run took its place"))
}

// begin reserves the targets, and stores the execution.
func (l *launching) begin(ctx context.Context, r *repo.Registry, instance int64) error {
	rivals, err := r.Unfinished(ctx, l.targets)
	if err != nil {
		return err
	}
	for _, rival := range rivals {
		shared := l.targets[slices.IndexFunc(l.targets, func(target string) bool { return slices.Contains(rival.Targets, target) })]
		if err := retire(ctx, r, rival, "is writing the "+shared); err != nil {
			return err
		}
	}
	if l.launch.ID, err = r.NewExecution(ctx, instance, l.Job, l.binding, l.Settings); err != nil {
		return err
	}
	if l.Detach {
		return r.CallManagers(ctx)
	}
	l.launch.token, err = r.Take(ctx, l.launch.ID)
	return err
}
