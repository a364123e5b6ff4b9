package manager

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// errEnded means that there is nothing to stop.
var errEnded = errors.New("has already ended")

// Stop stores a request to stop an execution, which every process heeds. One that
// has no manager is stopped at once.
func (m *Manager) Stop(ctx context.Context, id int64) error {
	return m.Store.Register(ctx, func(r *repo.Registry) error {
		e, err := r.Execution(ctx, id)
		if err != nil {
			return err
		}
		if !e.Live() {
			return flow.Refuse(fmt.Errorf("run %d %w: it is %s", id, errEnded, e.Status))
		}
		if err := r.End(ctx, id, flow.ErrStopped); !errors.Is(err, repo.ErrManaged) {
			return err
		}
		return r.RequestStop(ctx, id)
	})
}

// AwaitStop waits for an execution that is stopping to end. Should its manager turn
// out to be dead, it ends the execution itself.
func (m *Manager) AwaitStop(ctx context.Context, id int64) error {
	for {
		e, err := m.Store.Execution(ctx, id)
		if err != nil || !e.Live() {
			return err
		}
		if e.Orphaned {
			err = m.Stop(ctx, id)
		} else {
			err = flow.Sleep(ctx, 50*time.Millisecond)
		}
		if err != nil && !errors.Is(err, errEnded) {
			return err
		}
	}
}

// Restart submits a new execution that goes on from a failed or stopped one. words
// may change its non-identifying parameters, and req the settings that it has.
func (m *Manager) Restart(ctx context.Context, id int64, words []string, req Request) (*Launch, error) {
	if req.Again {
		return nil, flow.Refuse(flow.Hint(errors.New("a restart cannot start over"), "give --again to the command that began the run"))
	}
	var e *repo.Execution
	err := m.Store.Register(ctx, func(r *repo.Registry) (err error) {
		if e, err = latest(ctx, r, id); err != nil {
			return err
		}
		if e.Status != repo.Failed && e.Status != repo.Stopped && !e.Orphaned {
			return flow.Refuse(fmt.Errorf("run %d is %s; only one that failed, was stopped or lost its manager can be restarted", id, e.Status))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if req.Job, err = m.Jobs.Find(e.Job, e.Definition); err != nil {
		return nil, err
	}
	if req.Params, err = req.Job.Parse(e.Params, words); err != nil {
		return nil, flow.Refuse(err)
	}
	req.Settings, req.restart = flow.Amend(e.Settings, req.Settings), id
	return m.Submit(ctx, req)
}

// latest returns an execution if no later one of its instance exists.
func latest(ctx context.Context, r *repo.Registry, id int64) (*repo.Execution, error) {
	e, err := r.Execution(ctx, id)
	if err != nil {
		return nil, err
	}
	last, err := r.LatestOf(ctx, e.Instance)
	if err == nil && last.ID != id {
		return nil, flow.Refuse(flow.Hint(fmt.Errorf("run %d has since been restarted, as run %d", id, last.ID), "name that one"))
	}
	return e, err
}

// Abandon ends an instance for good, and removes its staging tables and private files.
func (m *Manager) Abandon(ctx context.Context, id int64) error {
	err := m.Store.Register(ctx, func(r *repo.Registry) error {
		e, err := latest(ctx, r, id)
		if err != nil {
			return err
		}
		if e.Status == repo.Completed || e.Status == repo.Abandoned {
			return flow.Refuse(fmt.Errorf("run %d is %s, so it cannot be abandoned", id, e.Status))
		}
		if e.Live() {
			err = r.End(ctx, id, errors.New("it was abandoned while it had no manager"))
		}
		if errors.Is(err, repo.ErrManaged) {
			return flow.Refuse(flow.Hint(fmt.Errorf("run %d is running", id), fmt.Sprintf("end it first, with: stop %d", id)))
		} else if err != nil {
			return err
		}
		return r.Abandon(ctx, e)
	})
	if err != nil {
		return err
	}
	return m.Store.Sweep(ctx)
}

// Prune deletes the history of runs that ended for good more than age ago, and
// returns how many there were.
func (m *Manager) Prune(ctx context.Context, age time.Duration) (runs int, err error) {
	m.Sweep(ctx)
	err = m.Store.Register(ctx, func(r *repo.Registry) (err error) {
		runs, err = r.Prune(ctx, age)
		return err
	})
	return runs, err
}
