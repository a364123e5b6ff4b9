// Package manager starts runs and sees them through: it walks a job's flow, plans
// each step, hands the partitions out and watches Postgres until they are done.
package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/messaging"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// Dispatcher gets partitions to workers. It need not be reliable: the manager
// dispatches again whatever stays unowned.
type Dispatcher interface {
	// Dispatch asks for each of the partitions to be run.
	Dispatch(ctx context.Context, queue string, execution int64, partitions []int64) error
	// Drained reports whether all that was dispatched on a queue has been taken or lost.
	Drained(ctx context.Context, queue string) (bool, error)
	// Withdraw takes back what has been dispatched for an execution.
	Withdraw(ctx context.Context, queue string, execution int64) error
	// Capacity is how many workers the Dispatcher starts at once, or 0 if it starts none.
	Capacity() int
	// Listen calls hear whenever a worker lets go of one of the execution's partitions.
	Listen(execution int64, hear func(messaging.Report)) (stop func(), err error)
}

// Manager manages the runs of the jobs that it knows.
type Manager struct {
	Store      *repo.Store
	Dispatcher Dispatcher // needed only to drive runs
	Source     flow.Source
	Jobs       flow.Catalog
	Log        *slog.Logger
	// Crew is that of the workers whom the Dispatcher reaches.
	Crew string
	// OwnSlots is those of the worker in this process, if the Dispatcher reaches no other.
	// Lanes is how many of them a step that is bound by the cores should use.
	OwnSlots, Lanes int

	outputs     *semaphore.Weighted
	outputsOnce sync.Once
	wakes       chan struct{}
	wakesOnce   sync.Once
}

// admitOutput lets only a few Outputs work at once. Each holds a transaction while it
// borrows further connections, so many could starve the pool.
func (m *Manager) admitOutput(ctx context.Context) (leave func(), ok bool) {
	m.outputsOnce.Do(func() { m.outputs = semaphore.NewWeighted(3) })
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return func() { m.outputs.Release(1) }, m.outputs.Acquire(ctx, 1) == nil
}

// Follow returns the report of the launched execution once it has ended. It drives it if it is this
// process's, and otherwise watches it, ready to adopt it. If ctx ends first, the
// run is handed over, for another manager to go on with.
func (m *Manager) Follow(ctx context.Context, launch *Launch) (*repo.Report, error) {
	patience := cmp.Or(launch.settings.StallTimeout, defaultStallTimeout)
	reached := time.Now()
	for {
		e, err := m.Store.Execution(ctx, launch.ID)
		switch {
		case err != nil:
		case !e.Live():
			m.Sweep(ctx)
			var report *repo.Report
			if report, err = m.Store.Report(ctx, e.ID); err == nil {
				return report, nil
			}
		case launch.token != "":
			err = m.drive(ctx, launch.job, e, launch.token)
			if launch.token = ""; err == nil || errors.Is(err, flow.ErrClaimLost) {
				reached = time.Now()
				continue
			}
			return nil, err
		case e.ManagedUntil == nil && !launch.detached:
			if err = m.adopt(ctx, launch); err == nil {
				m.Log.InfoContext(ctx, fmt.Sprintf("run %d has lost its manager; taking it over", e.ID))
				continue
			}
		}
		if err == nil || errors.Is(err, repo.ErrManaged) {
			reached = time.Now()
		} else if !flow.IsOutage(err) || time.Since(reached) > patience {
			return nil, err
		}
		if err := flow.Sleep(ctx, 100*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// Sweep removes staging areas that are no longer needed.
func (m *Manager) Sweep(ctx context.Context) {
	if err := m.Store.Sweep(ctx); err != nil && ctx.Err() == nil {
		m.Log.WarnContext(ctx, "a staging area could not be removed yet; the next run will try again", "error", err)
	}
}
