package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/messaging"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// run is an execution that this process is driving. It keeps nothing that matters
// in memory, so another manager can take over by walking the flow from its start.
type run struct {
	*Manager
	job    *flow.Job
	queue  string
	owner  *repo.Owner
	log    *slog.Logger
	stall  time.Duration
	outage atomic.Int64 // when the database was last found to be away, in Unix nanoseconds

	mu      sync.Mutex
	watches map[*watch]bool
	waits   map[string]string // what holds the run up, by topic
}

const defaultStallTimeout = 15 * time.Minute

var errTimeout = errors.New("timed out")

// drive takes e to its end. An error means that it could not record that end.
func (m *Manager) drive(ctx context.Context, job *flow.Job, e *repo.Execution, token string) error {
	r := &run{
		Manager: m, job: job, owner: m.Store.Own(ctx, e, token), log: m.Log.With("job", job.Name, "execution", e.ID),
		stall: cmp.Or(e.Settings.StallTimeout, job.Defaults.StallTimeout, defaultStallTimeout),
		queue: flow.Queue(job.Name, job.Definition), watches: map[*watch]bool{}, waits: map[string]string{},
	}
	defer r.owner.Drop()
	ctx = r.owner.Held
	deaf, err := m.Dispatcher.Listen(e.ID, r.hear)
	if err != nil {
		return err
	}
	defer deaf()

	outcome := r.runJob(ctx)
	if ctx.Err() != nil || errors.Is(outcome, flow.ErrClaimLost) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = r.owner.HandOver(ctx) // or else the lease lapses
		return cmp.Or(context.Cause(r.owner.Held), flow.ErrClaimLost)
	}
	// A heartbeat that finds the lease gone must not cut short the transaction that removed it.
	if err := r.retry(ctx, func() error { return r.owner.End(context.WithoutCancel(ctx), outcome) }); err != nil {
		return errors.Join(outcome, err)
	}
	if outcome != nil || m.Dispatcher.Capacity() > 0 {
		if err := m.Dispatcher.Withdraw(context.WithoutCancel(ctx), r.queue, e.ID); err != nil {
			level := slog.LevelDebug // workers pass over a stale request
			if m.Dispatcher.Capacity() > 0 {
				level = slog.LevelWarn
			}
			r.log.Log(ctx, level, strings.TrimSpace(fmt.Sprintf("cannot clear away what was dispatched: %v. %s", err, flow.HintOf(err))))
		}
	}
	return nil
}

// runJob walks the flow between the job's hooks.
func (r *run) runJob(ctx context.Context) error {
	limited := ctx
	timeout := cmp.Or(r.owner.Execution.Settings.Timeout, r.job.Defaults.Timeout)
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeoutCause(ctx, timeout, flow.Hint(fmt.Errorf("%w after %s", errTimeout, timeout),
			"run the same command to go on, with a longer --timeout if need be"))
		defer cancel()
	}
	var outcome error
	if r.job.Before != nil {
		outcome = r.consult(limited, "", r.job.Before)
	}
	if outcome == nil {
		outcome = r.walk(limited, r.job.Root, scope{})
	}
	if cause := context.Cause(limited); outcome != nil && errors.Is(cause, errTimeout) && !errors.Is(outcome, errTimeout) {
		outcome = cause
	}
	if r.job.After == nil || ctx.Err() != nil || errors.Is(outcome, flow.ErrClaimLost) {
		return outcome
	}
	return worst(outcome, r.call(ctx, "", func(env *flow.Env) error { return r.job.After(ctx, env, outcome) }))
}

// call runs the job's own code with a fresh Env, again if an outage cuts it short.
func (r *run) call(ctx context.Context, step string, fn func(env *flow.Env) error) error {
	return r.retry(ctx, func() error {
		stages, err := r.owner.Stages(ctx)
		if err != nil {
			return err
		}
		env := &flow.Env{
			DB: r.Store.Pool(), Log: r.log, Job: r.job.Name, Step: step, Attempt: 1,
			Engine: r.Store.Engine(r.owner.Execution, r.owner.Token, r.Source, stages),
		}
		if step != "" {
			env.Log = r.log.With("step", step)
		}
		return flow.Guard(func() error { return fn(env) })
	})
}

// consult is call for code that a stop request may cut short.
func (r *run) consult(ctx context.Context, step string, fn func(ctx context.Context, env *flow.Env) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.owner.Wanted, func() { cancel(cmp.Or(context.Cause(r.owner.Held), flow.ErrStopped)) })()
	return r.call(ctx, step, func(env *flow.Env) error { return fn(ctx, env) })
}

// retry calls fn until it gets past an outage, or the run has stalled.
func (r *run) retry(ctx context.Context, fn func() error) error {
	started := time.Now()
	for attempt := 1; ; attempt++ {
		err := fn()
		switch {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case !flow.IsOutage(err):
			if attempt > 1 {
				r.await(ctx, "database", "")
			}
			return err
		case time.Since(started) > r.stall:
			return r.stalled(err.Error())
		case attempt > 2:
			r.outage.Store(time.Now().UnixNano())
			r.await(ctx, "database", err.Error())
		}
		if flow.Sleep(ctx, flow.OutageBackoff(attempt)) != nil {
			return fmt.Errorf("%w, while waiting: %s", context.Cause(ctx), err.Error())
		}
	}
}

func (r *run) stalled(waiting string) error {
	return flow.Hint(fmt.Errorf("no progress for %s: %s", r.stall, waiting), "once that is mended, run the same command to go on")
}

// await says, once, what the run is waiting for; "" takes that back.
func (r *run) await(ctx context.Context, topic, what string) {
	r.mu.Lock()
	changed := r.waits[topic] != what
	if r.waits[topic] = what; what == "" {
		delete(r.waits, topic)
	}
	all := strings.Join(slices.Sorted(maps.Values(r.waits)), "; ")
	r.mu.Unlock()
	if !changed {
		return
	}
	if what != "" {
		r.log.WarnContext(ctx, "waiting: "+what)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = r.owner.SetWaiting(ctx, all) // the database may be the very thing that we wait for
}

func (r *run) hear(report messaging.Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for w := range r.watches {
		w.hear(report)
	}
}
