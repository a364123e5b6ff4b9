package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	binding   flow.Binding
	targets   []string
	objection error // to starting a new instance
	launch    *Launch
}

// prepare does all that runs the job's own code, before the registry is locked.
func (m *Manager) prepare(ctx context.Context, req Request) (*launching, error) {
	binding, err := req.Job.Bind(ctx, m.Source, req.Params)
	if err != nil {
		return nil, err
	}
	if req.Detach {
		if err := m.checkServed(ctx, req.Job.Name); err != nil {
			return nil, err
		}
	}
	l := &launching{Request: req, binding: binding}
	env := &flow.Env{
		DB: m.Store.Pool(), Log: m.Log.With("job", req.Job.Name), Job: req.Job.Name,
		Engine: m.Store.Engine(&repo.Execution{Inputs: binding.Inputs, Settings: req.Settings}, "launch", m.Source, nil),
	}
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

// decide holds the rules for what the same command does the second time.
func (l *launching) decide(ctx context.Context, r *repo.Registry) error {
	l.launch = &Launch{job: l.Job, binding: &l.binding, settings: l.Settings, detached: l.Detach}
	last, err := r.Latest(ctx, l.Job.Name, l.binding.Key)
	if err != nil {
		return err
	}
	same := last != nil && sameVersions(last.Inputs, l.binding.Inputs) && slices.Equal(last.Targets, l.targets)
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
	if l.objection != nil {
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
	appended, err := r.Appended(ctx, e.Instance)
	if err != nil {
		return err
	}
	if appended && !l.Again && !l.Job.Repeatable {
		why := "its input has changed since"
		if e.Status == repo.Abandoned {
			why = "it was abandoned"
		}
		return flow.Refuse(flow.Hint(fmt.Errorf("run %d wrote part of its output, and cannot be resumed: %s", e.ID, why),
			fmt.Sprintf("see what it wrote with: status %d; remove those rows, or they will be doubled; then add --again", e.ID)))
	}
	if e.Status == repo.Abandoned {
		return nil
	}
	return r.Abandon(ctx, e)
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
	if l.launch.ID, err = r.NewExecution(ctx, instance, l.binding, l.Settings); err != nil || l.Detach {
		return err
	}
	l.launch.token, err = r.Adopt(ctx, l.launch.ID)
	return err
}

// adopt takes over an execution that has no manager.
func (m *Manager) adopt(ctx context.Context, launch *Launch) error {
	var token string
	err := m.Store.Register(ctx, func(r *repo.Registry) (err error) {
		if token, err = r.Adopt(ctx, launch.ID); err != nil || launch.binding == nil {
			return err
		}
		return r.Retune(ctx, launch.ID, *launch.binding, launch.settings)
	})
	if err == nil {
		launch.token = token
	}
	return err
}
