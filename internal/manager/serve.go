package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// Serve drives the runs that are detached or have lost their manager, until ctx
// ends; then it hands them over. Any number of processes may serve at once.
func (m *Manager) Serve(ctx context.Context) error {
	jobs := m.Jobs.Queues()
	leave, err := m.Store.Enlist(ctx, repo.Worker{Name: repo.NewName(), Crew: m.Crew, Jobs: jobs})
	if err != nil {
		return err
	}
	defer leave()
	m.Log.InfoContext(ctx, "manager ready", "jobs", jobs)
	var driving sync.WaitGroup
	defer driving.Wait()
	driving.Go(func() { m.Store.Listen(ctx, m.Wake) })
	for failing := false; ctx.Err() == nil; m.doze(ctx) {
		unmanaged, err := m.Store.Unmanaged(ctx, jobs)
		for _, e := range unmanaged {
			job, mismatch := m.Jobs.Find(e.Job, e.Definition)
			if mismatch == nil {
				mismatch = checkOutline(job, e)
			}
			if mismatch != nil {
				err = m.passOver(ctx, e, mismatch)
				continue
			}
			launch := &Launch{ID: e.ID, job: job, settings: e.Settings}
			if err = m.adopt(ctx, launch); err == nil {
				driving.Go(func() { m.serve(ctx, launch) })
			}
		}
		wasFailing := failing
		if failing = err != nil && !errors.Is(err, repo.ErrManaged) && ctx.Err() == nil; failing && !wasFailing {
			m.Log.WarnContext(ctx, "cannot look for runs; still trying", "error", err)
		}
	}
	return nil
}

// Wake has Serve look for runs now, as one has just been submitted.
func (m *Manager) Wake() {
	select {
	case m.wakeUps() <- struct{}{}:
	default: // it will look anyway
	}
}

func (m *Manager) wakeUps() chan struct{} {
	m.wakesOnce.Do(func() { m.wakes = make(chan struct{}, 1) })
	return m.wakes
}

// doze waits until it is time to look for the runs that other processes have left.
func (m *Manager) doze(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-m.wakeUps():
	case <-time.After(200 * time.Millisecond):
	}
}

// passOver says, once, why a run is left for another build.
func (m *Manager) passOver(ctx context.Context, e *repo.Execution, mismatch error) error {
	const prefix = "a resident manager cannot take it up: "
	if strings.HasPrefix(e.Waiting, prefix) {
		return nil
	}
	m.Log.WarnContext(ctx, "run passed over", "job", e.Job, "execution", e.ID, "reason", mismatch)
	return m.Store.Explain(ctx, e.ID, prefix+mismatch.Error())
}

func (m *Manager) serve(ctx context.Context, launch *Launch) {
	log := m.Log.With("job", launch.job.Name, "execution", launch.ID)
	log.InfoContext(ctx, "run taken up")
	launch.detached = true // should we lose it, Serve looks for it like any other
	switch e, err := m.Follow(ctx, launch); {
	case ctx.Err() != nil:
		log.InfoContext(ctx, "run handed over")
	case err != nil:
		log.ErrorContext(ctx, "run given up", "error", err)
	case e.Status == repo.Failed:
		log.ErrorContext(ctx, "run ended", "status", e.Status, "error", e.Error)
	default:
		log.InfoContext(ctx, "run ended", "status", e.Status)
	}
}

// checkServed refuses to detach a run that nobody would take up.
func (m *Manager) checkServed(ctx context.Context, job *flow.Job) error {
	queue := flow.Queue(job.Name, job.Definition)
	live, err := m.Store.Workers(ctx)
	if err == nil && !slices.ContainsFunc(live, func(w repo.Worker) bool { return w.Slots == 0 && slices.Contains(w.Jobs, queue) }) {
		return flow.Hint(fmt.Errorf("no resident manager that knows the job %s is up", job.Name), "start one with the serve command, or leave out --detach")
	}
	return err
}
