package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/messaging"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// WithGrace returns the context for steps to run in. It ends a while after drain, which
// gives them time to commit, and before the 10 s after which Docker kills a container.
func WithGrace(drain context.Context) (context.Context, context.CancelFunc) {
	const grace = 8 * time.Second
	ctx, cancel := context.WithCancel(context.WithoutCancel(drain))
	unwatch := context.AfterFunc(drain, func() {
		_ = flow.Sleep(ctx, grace)
		cancel()
	})
	return ctx, func() { unwatch(); cancel() }
}

// Resident is a worker that takes requests from NATS for as long as it lives.
type Resident struct {
	*Runner
	Bus   *messaging.Bus
	Slots int
	Crew  string

	mu    sync.Mutex
	freed *sync.Cond
	busy  int
}

// Start lists the worker as live, and takes requests until ctx ends. wait returns
// once every partition has been released.
func (w *Resident) Start(ctx context.Context) (wait func(), err error) {
	jobs := w.Jobs.Queues()
	leave, err := w.Store.Enlist(ctx, repo.Worker{Name: w.Name, Crew: w.Crew, Jobs: jobs, Slots: w.Slots})
	if err != nil {
		return nil, err
	}
	w.freed = sync.NewCond(&w.mu)
	context.AfterFunc(ctx, func() { w.change(0) })
	working, abandon := WithGrace(ctx)
	var all sync.WaitGroup
	for _, job := range jobs {
		all.Go(func() { w.pull(working, ctx, job, &all) })
	}
	return func() {
		<-ctx.Done()
		all.Wait()
		abandon()
		leave()
	}, nil
}

// pull asks for a request of one job whenever a slot is free.
func (w *Resident) pull(ctx, drain context.Context, job string, all *sync.WaitGroup) {
	var declined atomic.Bool
	for failures := 0; w.awaitSlot(drain); {
		if declined.Swap(false) { // let the others have a go
			_ = flow.Sleep(drain, time.Second)
			continue
		}
		err := w.Bus.Receive(drain, job, func(request messaging.Request) bool {
			if drain.Err() != nil || !w.change(+1) { // another job's request came first
				return false
			}
			all.Go(func() {
				defer w.change(-1)
				if w.handle(ctx, drain, request) {
					declined.Store(true)
				}
			})
			return true
		})
		if err == nil {
			failures = 0
			continue
		}
		if failures++; failures == 5 {
			w.Log.WarnContext(ctx, "cannot get requests; still trying", "job", job, "error", err)
		}
		_ = flow.Sleep(drain, flow.OutageBackoff(failures))
	}
}

func (w *Resident) handle(ctx, drain context.Context, request messaging.Request) (declined bool) {
	report := messaging.Report{Execution: request.Execution, Partition: request.Partition, Worker: w.Name}
	switch err := w.Run(ctx, drain, request.Execution, request.Partition); {
	case errors.Is(err, repo.ErrNotClaimable):
		return false
	case err != nil && drain.Err() == nil:
		report.Declined = err.Error()
		w.Log.InfoContext(ctx, "declined a partition", "execution", request.Execution, "reason", err)
	}
	if err := w.Bus.Report(report); err != nil {
		w.Log.DebugContext(ctx, "cannot report", "error", err)
	}
	return report.Declined != ""
}

// awaitSlot waits for a slot to be free, without taking it.
func (w *Resident) awaitSlot(ctx context.Context) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.busy >= w.Slots && ctx.Err() == nil {
		w.freed.Wait()
	}
	return ctx.Err() == nil
}

// change takes or frees slots, and reports whether there were enough.
func (w *Resident) change(by int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy+by > w.Slots {
		return false
	}
	w.busy += by
	w.freed.Broadcast()
	return true
}
