package manager

import (
	"context"
	"time"

	"github.com/windrow-batch/windrow/pkg/repo"
)

// makeWay lets a partition that has lost its worker go before those that have not begun,
// by withdrawing their requests. They are then all dispatched again, in order.
func (w *watch) makeWay(ctx context.Context, survey repo.Survey, now time.Time) {
	var returned, queued bool
	w.mu.Lock()
	for _, p := range survey.Open {
		if last, known := w.sent[p.ID]; known && p.Status == repo.Pending {
			returned = returned || last.attempts != p.Attempts && now.Sub(last.at) >= lookEvery
			queued = queued || last.attempts == p.Attempts
		}
	}
	declined := len(w.declined) > 0
	w.mu.Unlock()
	if !returned || !queued || declined || w.Dispatcher.Capacity() > 0 || w.Dispatcher.Withdraw(ctx, w.queue, w.owner.Execution.ID) != nil {
		return
	}
	w.run.mu.Lock()
	defer w.run.mu.Unlock()
	for other := range w.watches {
		other.forget(func(dispatched) bool { return true })
	}
}

// dispatch sends a request for each pending partition that has none under way.
func (w *watch) dispatch(ctx context.Context, survey repo.Survey, now time.Time) error {
	var due []int64
	w.mu.Lock()
	sent := make(map[int64]dispatched, len(survey.Open))
	for _, p := range survey.Open {
		last, known := w.sent[p.ID]
		if p.Status == repo.Pending && (!known || last.attempts != p.Attempts && now.Sub(last.at) >= lookEvery) {
			due, last, known = append(due, p.ID), dispatched{p.Attempts, now}, true
		}
		if p.Status == repo.Started && !known && w.Dispatcher.Capacity() > 0 {
			// An earlier manager launched its worker, which the launcher finds again and watches.
			due, last, known = append(due, p.ID), dispatched{p.Attempts - 1, now}, true
		}
		if known {
			sent[p.ID] = last
		}
	}
	w.sent = sent
	w.mu.Unlock()
	if len(due) == 0 {
		return nil
	}
	err := w.Dispatcher.Dispatch(ctx, w.queue, w.owner.Execution.ID, due)
	if err != nil {
		w.forget(func(d dispatched) bool { return d.at.Equal(now) })
	}
	return err
}
