package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// Request asks for a job to be run.
type Request struct {
	Job      *flow.Job
	Params   flow.JSON
	Settings flow.Settings
	Again    bool // start a new instance, whatever became of the last
	Detach   bool // leave the run to a resident manager

	restart int64 // resume exactly this execution, or refuse
}

// Launch is the execution that a Request led to.
type Launch struct {
	ID      int64
	Joined  bool  // it was live already
	Resumes int64 // the execution that it goes on from, if any

	job      *flow.Job
	binding  *flow.Binding // nil leaves the stored parameters and settings alone
	settings flow.Settings
	token    string // set while this process is to drive it
	detached bool
	cleared  bool // of an earlier run's rows
}

// AlreadyCompleted is the answer to a request for an instance that is complete.
type AlreadyCompleted struct{ ID int64 }

func (e *AlreadyCompleted) Error() string {
	return fmt.Sprintf("already complete: run %d did this, with the same parameters", e.ID)
}

// busy means that a live run is in the way.
type busy struct {
	other *repo.Execution
	why   string
}

func (b *busy) Error() string { return fmt.Sprintf("run %d of %s %s", b.other.ID, b.other.Job, b.why) }

// Submit creates, resumes or joins the execution that req calls for. Unless it is
// detached, the caller must go on to Follow it.
func (m *Manager) Submit(ctx context.Context, req Request) (*Launch, error) {
	l, err := m.prepare(ctx, req)
	if err != nil {
		return nil, refuse(err)
	}
	// A lease may belong to a manager that has just been killed. Only one that is
	// renewed shows a live run; one that is stopping is worth waiting for too.
	var firstSeen *repo.Execution
	for deadline := time.Now().Add(time.Minute); ; {
		err := m.Store.Register(ctx, func(r *repo.Registry) error { return l.decide(ctx, r) })
		if err == nil {
			m.Sweep(ctx)
			return l.launch, nil
		}
		if inWay, ok := errors.AsType[*busy](err); ok {
			other := inWay.other
			if firstSeen == nil || firstSeen.ID != other.ID {
				firstSeen = other
			}
			alive := other.ManagedUntil == nil || firstSeen.ManagedUntil == nil || other.ManagedUntil.After(*firstSeen.ManagedUntil)
			if alive && other.Status != repo.Stopping || time.Now().After(deadline) {
				return nil, flow.Refuse(flow.Hint(err, fmt.Sprintf("wait for it to end, or end it with: stop %d", other.ID)))
			}
		} else if !errors.Is(err, repo.ErrManaged) { // which means that a run has just ended or been renewed
			return nil, err
		}
		if err := flow.Sleep(ctx, 100*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// refuse marks err as the request's fault, unless it is the database's.
func refuse(err error) error {
	if flow.IsOutage(err) {
		return err
	}
	return flow.Refuse(err)
}

// launching is a request that has been checked.
type launching struct {
	Request
	manager   *Manager
	binding   flow.Binding
	targets   []string
	objection error // to starting a new instance
	launch    *Launch
}

// prepare does all that runs the job's own code, before the registry is locked.
func (m *Manager) prepare(ctx context.Context, req Request) (*launching, error) {
	if s := req.Settings; min(s.Partitions, s.ChunkItems, s.MaxRecordBytes, *cmp.Or(s.MaxRejects, new(0))) < 0 || min(s.Timeout, s.StallTimeout) < 0 {
		return nil, errors.New("no setting of a run may be negative")
	}
	binding, err := req.Job.Bind(ctx, m.Source, req.Params)
	if err != nil {
		return nil, err
	}
	if req.Detach {
		if err := m.checkServed(ctx, req.Job); err != nil {
			return nil, err
		}
	}
	l := &launching{Request: req, manager: m, binding: binding}
	env := l.env(&repo.Execution{Inputs: binding.Inputs, Settings: req.Settings})
	return l, flow.Guard(func() error {
		if req.Job.Validate != nil {
			if err := req.Job.Validate(ctx, env, binding.Params); err != nil {
				return err
			}
		}
		for node := range req.Job.Root.All() {
			if node.Kind != flow.Staged {
				continue
			}
			targets, err := node.Output.Targets(ctx, env, binding.Params)
			if err != nil {
				return err
			}
			if l.targets = append(l.targets, targets...); l.objection == nil {
				l.objection = refuse(node.Output.Admit(ctx, env, binding.Params))
			}
		}
		return nil
	})
}

func (l *launching) env(e *repo.Execution) *flow.Env {
	m := l.manager
	return &flow.Env{DB: m.Store.Pool(), Log: m.Log.With("job", l.Job.Name), Job: l.Job.Name, Engine: m.Store.Engine(e, "launch", m.Source, nil)}
}

// adopt takes over an execution that has no manager.
func (m *Manager) adopt(ctx context.Context, launch *Launch) error {
	var token string
	err := m.Store.Register(ctx, func(r *repo.Registry) (err error) {
		// A person who runs the command again is not a crash loop.
		if token, err = r.Adopt(ctx, launch.ID, launch.binding != nil); err != nil || launch.binding == nil {
			return err
		}
		return r.Retune(ctx, launch.ID, launch.job, *launch.binding, launch.settings)
	})
	if err == nil {
		launch.token = token
	}
	return err
}
