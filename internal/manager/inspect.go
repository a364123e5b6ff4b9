package manager

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/source"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// inspect looks for what a fault leaves behind: lost requests, stray transactions,
// and a step that cannot go on. It returns a failure if waiting is of no use.
func (w *watch) inspect(ctx context.Context, survey repo.Survey, undelivered error) (failure, err error) {
	w.inspected = time.Now()
	if undelivered == nil && len(survey.Open) > survey.Running {
		var drained bool
		if drained, undelivered = w.Dispatcher.Drained(ctx, w.queue); drained {
			w.forget(func(d dispatched) bool { return time.Since(d.at) >= inspectEvery })
		}
	}
	if len(w.decliners()) > 0 {
		if failure := w.checkInputs(ctx, source.Check); failure != nil {
			return failure, nil
		}
	}
	w.waiting = ""
	if time.Since(w.progressed) >= inspectEvery {
		if err := w.Store.EvictStrays(ctx); err != nil {
			return nil, err
		}
		if failure, err = w.diagnose(ctx, survey, undelivered); failure != nil || err != nil {
			return failure, err
		}
	}
	w.await(ctx, "step "+w.node.Name, cmp.Or(w.waiting, w.declines()))
	return nil, nil
}

// diagnose works out why nothing has been committed for a while.
func (w *watch) diagnose(ctx context.Context, survey repo.Survey, undelivered error) (failure, err error) {
	blockers, err := w.Store.Blockers(ctx, w.owner.Execution.ID)
	if err != nil {
		return nil, err
	}
	workers, err := w.crew(ctx)
	if err != nil {
		return nil, err
	}
	setback, err := w.owner.Setback(ctx, w.step)
	if err != nil {
		return nil, err
	}
	decliners := w.decliners()
	willing := slices.ContainsFunc(workers, func(worker repo.Worker) bool { return decliners[worker.Name] == "" })
	switch {
	case len(blockers) > 0:
		w.waiting = "a lock is held by " + strings.Join(blockers, ", ")
	case setback != "":
		w.waiting = setback
	case undelivered != nil:
		w.waiting = undelivered.Error()
	case w.Dispatcher.Capacity() > 0:
		if survey.Running == 0 && time.Since(w.progressed) > 5*time.Second {
			w.waiting = "the workers that were launched have yet to start"
		}
	case len(workers) == 0 && survey.Running == 0:
		w.waiting = fmt.Sprintf("no worker that knows the job %s is up; start one with the same database and NATS", w.job.Name)
	case len(workers) > 0 && !willing:
		w.waiting = w.declines()
		if w.Crew != "" { // no other worker can join an embedded one
			return flow.Hint(fmt.Errorf("the worker cannot run it: %s", decliners[workers[0].Name]), "use the build that began the run, or start over with --again"), nil
		}
	case survey.Running == 0 && time.Since(w.progressed) > 5*time.Second:
		w.waiting = "no worker has taken a request: they are all busy, or use another NATS"
	}
	return nil, nil
}

func (w *watch) decliners() map[string]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.declined)
}

func (w *watch) declines() string {
	decliners := w.decliners()
	var sentences []string
	for _, worker := range slices.Sorted(maps.Keys(decliners)) {
		sentences = append(sentences, fmt.Sprintf("worker %s declined: %s", worker, decliners[worker]))
	}
	return strings.Join(sentences[:min(len(sentences), 3)], "; ")
}

// forget has the matching requests sent again.
func (w *watch) forget(lost func(dispatched) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.sent, func(_ int64, d dispatched) bool { return lost(d) })
}
