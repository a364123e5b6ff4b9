package manager

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/messaging"
	"github.com/windrow-batch/windrow/pkg/repo"
)

const (
	// Reports wake the manager at once; without any it looks this often.
	lookEvery = 250 * time.Millisecond
	// What costs more than a look, and is only needed after a fault, is done this often.
	inspectEvery = time.Second
	// window is how many of a step's first unfinished partitions are handed out. A
	// partition stays in that set until it is complete, so a smaller window is a cap
	// that not even a doubled request can break.
	window = 1024
)

// watch is the manager's view of one running step.
type watch struct {
	*run
	node *flow.Node
	step int64
	wake chan struct{}

	from           int   // the number of the first partition that is not complete
	pulse          int64 // changes with every commit
	progressed     time.Time
	repeats        int // attempts after the first
	repeated       time.Time
	inspected      time.Time
	began, sampled time.Time
	sampledPulse   int64
	halted         time.Time
	waiting        string

	mu       sync.Mutex
	sent     map[int64]dispatched // by partition
	declined map[string]string    // reasons, by worker
}

// dispatched is the last request for a partition.
type dispatched struct {
	attempts int // if the partition has more by now, a worker has used the request up
	at       time.Time
}

// watch hands a step's partitions out until all are complete, one has failed or the run stops.
func (r *run) watch(ctx context.Context, node *flow.Node, step int64) error {
	w := &watch{
		run: r, node: node, step: step, wake: make(chan struct{}, 1), progressed: time.Now(), inspected: time.Now(),
		began: time.Now(),
		sent:  map[int64]dispatched{}, declined: map[string]string{},
	}
	r.mu.Lock()
	r.watches[w] = true
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		delete(r.watches, w)
		r.mu.Unlock()
		r.await(ctx, "step "+node.Name, "")
	}()

	atOnce := min(cmp.Or(node.AtMost, window), cmp.Or(r.Dispatcher.Capacity(), window))
	if lanes := r.lanes(node); lanes > 0 && lanes < r.OwnSlots {
		atOnce = min(atOnce, lanes)
	}
	for {
		var survey repo.Survey
		var outcome error
		var ended bool
		err := r.retry(ctx, func() (err error) {
			if survey, err = r.owner.Survey(ctx, step, w.from, atOnce); err == nil {
				ended, outcome, err = w.look(ctx, survey)
			}
			return err
		})
		if err == nil && ended {
			w.sample(ctx, true)
		} else if err == nil {
			err = w.pause(ctx, survey)
		}
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("%w: %s", context.Cause(ctx), cmp.Or(w.waiting, "the step was still running"))
		}
		if err != nil || ended {
			return cmp.Or(err, outcome)
		}
	}
}

// sample records the step's progress at its start and end, and between them ever more rarely.
func (w *watch) sample(ctx context.Context, ended bool) {
	every := min(max(time.Since(w.began)/100, time.Second), 30*time.Second)
	if ended || w.pulse != w.sampledPulse && time.Since(w.sampled) >= every {
		w.sampled, w.sampledPulse = time.Now(), w.pulse
		_ = w.owner.Sample(ctx, w.node.Name, w.step) // it is only for show
	}
}

// pause waits for a report. While workers have plenty queued, reports are left to
// pile up for a moment, as a look at a full window costs more than a small partition.
func (w *watch) pause(ctx context.Context, survey repo.Survey) error {
	if queued := len(survey.Open) - 2*survey.Running; queued > 32 {
		if err := flow.Sleep(ctx, time.Duration(queued)*50*time.Microsecond); err != nil {
			return err
		}
	}
	select {
	case <-w.wake:
	case <-time.After(lookEvery):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (w *watch) hear(report messaging.Report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, ours := w.sent[report.Partition]; ours && report.Declined != "" {
		w.declined[report.Worker] = report.Declined
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// look acts on one survey, and reports whether the step has ended.
func (w *watch) look(ctx context.Context, survey repo.Survey) (ended bool, outcome, err error) {
	if len(survey.Open) == 0 {
		return true, nil, nil
	}
	w.noteProgress(survey)
	w.sample(ctx, false) // before any dispatch, so that the first worker finds this warm connection free
	// After an outage every lease has lapsed, and live workers need a moment to say so.
	if survey.Lapsed && time.Since(time.Unix(0, w.outage.Load())) > 3*time.Second {
		losses, err := w.owner.Reclaim(ctx, w.step)
		for _, loss := range losses {
			w.log.WarnContext(ctx, fmt.Sprintf("worker %s has gone silent; partition %d of %s goes back to its checkpoint", loss.Worker, loss.Number, w.node.Name))
		}
		w.hear(messaging.Report{})
		return false, nil, err
	}
	stalled := time.Since(w.progressed) > w.stall
	if survey.Halted || survey.Stopping {
		// A chunk that does not end, as behind a lock, is dropped after a while.
		const grace = 10 * time.Second
		w.halted = cmp.Or(w.halted, time.Now())
		if survey.Running > 0 && (time.Since(w.halted) < grace || w.node.Tasklet && !survey.Stopping) {
			return false, nil, nil
		}
		failure, err := w.owner.Failure(ctx, w.step)
		if failure == nil && survey.Stopping {
			failure = flow.ErrStopped
		}
		if failure == nil {
			w.from = 0 // a crash has taken the failure back, or it lies behind us
		}
		return failure != nil, failure, err
	}
	w.halted = time.Time{}
	now := time.Now() // one for both, or a partition could be sent again with no way made for it
	w.makeWay(ctx, survey, now)
	undelivered := w.dispatch(ctx, survey, now)
	if time.Since(w.inspected) >= inspectEvery || stalled {
		if outcome, err = w.inspect(ctx, survey, undelivered); outcome != nil || err != nil {
			return outcome != nil, outcome, err
		}
	}
	if stalled {
		return true, w.stalled(cmp.Or(w.waiting, "no chunk was committed")), nil
	}
	return false, nil, nil
}

func (w *watch) noteProgress(survey repo.Survey) {
	w.from = survey.Open[0].Number
	var pulse int64
	var repeats int
	for _, p := range survey.Open {
		pulse += p.ID<<20 + p.Sequence
		repeats += max(p.Attempts-1, 0)
	}
	if repeats > w.repeats {
		w.repeated = time.Now()
	}
	// A running tasklet counts as progress, unless it is for ever starting again.
	if pulse != w.pulse || w.node.Tasklet && survey.Running > 0 && time.Since(w.repeated) > w.stall/2 {
		w.progressed = time.Now()
	}
	w.pulse, w.repeats = pulse, repeats
}
