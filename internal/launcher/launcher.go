// Package launcher starts a worker for each partition, in place of sending requests
// to resident ones. Only that differs: the worker claims, commits and releases its
// partition as any other does, and the stored status is the result.
package launcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/messaging"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// Launcher is a manager.Dispatcher that runs workers on a Platform.
type Launcher struct {
	platform Platform
	store    *repo.Store
	log      *slog.Logger
	places   chan struct{} // one for each worker that is running

	life context.Context
	end  context.CancelFunc

	mu        sync.Mutex
	launches  map[int64]*launch // by partition
	listeners map[int64]func(messaging.Report)
}

type launch struct {
	Assignment
	ctx             context.Context
	running, exited bool
	cancel          context.CancelCauseFunc
	done            chan struct{}
}

// New returns a Launcher that runs at most maxWorkers at once.
func New(ctx context.Context, platform Platform, maxWorkers int, store *repo.Store, log *slog.Logger) *Launcher {
	l := &Launcher{
		platform: platform, store: store, log: log, places: make(chan struct{}, maxWorkers),
		launches: map[int64]*launch{}, listeners: map[int64]func(messaging.Report){},
	}
	l.life, l.end = context.WithCancel(context.WithoutCancel(ctx))
	return l
}

// Close stops watching the workers. Whether they go on is up to the Platform.
func (l *Launcher) Close() {
	l.end()
	l.await(func(*launch) bool { return true })
}

// Capacity is how many partitions can run at once.
func (l *Launcher) Capacity() int { return cap(l.places) }

// linger is how long a worker may stay once it has let go of its partition, or lost it.
const linger = 3 * time.Second

// Dispatch starts a worker for each partition, as places come free. If one still has a
// worker, that one is about to exit, or has frozen. Its end counts as an attempt, after
// which the manager dispatches the partition once more.
func (l *Launcher) Dispatch(_ context.Context, queue string, execution int64, partitions []int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, partition := range partitions {
		former := l.launches[partition]
		if former != nil && !former.exited {
			if former.running {
				time.AfterFunc(linger, func() { l.dismissIfIdle(former) })
			}
			continue
		}
		next := &launch{Assignment: l.assign(queue, execution, partition), done: make(chan struct{})}
		next.ctx, next.cancel = context.WithCancelCause(l.life)
		l.launches[partition] = next
		go func() {
			defer close(next.done)
			defer next.cancel(nil)
			if former != nil {
				<-former.done
			}
			l.run(next)
		}()
	}
	return nil
}

var errLingered = fmt.Errorf("it stayed on without its partition, so %w", ErrDismissed)

func (l *Launcher) dismissIfIdle(this *launch) {
	for retry := 1; this.ctx.Err() == nil; retry++ {
		holds, err := l.store.Holds(this.ctx, this.Partition, this.Name)
		if holds {
			return
		}
		if err == nil {
			this.cancel(errLingered)
		}
		_ = flow.Sleep(this.ctx, flow.OutageBackoff(retry))
	}
}

func (l *Launcher) assign(queue string, execution, partition int64) Assignment {
	name := fmt.Sprintf("windrow-%s-%d-%d", l.store.Deployment(), execution, partition)
	return Assignment{Job: queue, Execution: execution, Partition: partition, Name: name, Args: []string{
		"--execution", strconv.FormatInt(execution, 10), "--partition", strconv.FormatInt(partition, 10),
		"--name", name, "--state-schema", l.store.Schema(),
	}}
}

func (l *Launcher) run(this *launch) {
	select {
	case l.places <- struct{}{}:
		l.mu.Lock()
		this.running = true
		l.mu.Unlock()
		exit := l.platform.Run(this.ctx, this.Assignment)
		l.mu.Lock()
		this.exited = true
		l.mu.Unlock()
		<-l.places
		if cause := context.Cause(this.ctx); cause == nil || errors.Is(cause, errLingered) {
			l.settle(l.life, this, errors.Join(cause, exit))
		}
	case <-this.ctx.Done():
	}
	l.mu.Lock()
	if l.launches[this.Partition] == this {
		delete(l.launches, this.Partition)
	}
	hear := l.listeners[this.Execution]
	l.mu.Unlock()
	if hear != nil {
		hear(messaging.Report{Execution: this.Execution, Partition: this.Partition, Worker: this.Name})
	}
}

// settle frees the partition of a worker that has left it unfinished, with no wait for its lease.
func (l *Launcher) settle(ctx context.Context, this *launch, exit error) {
	if exit == nil {
		exit = errors.New("it exited without finishing")
	}
	for retry := 1; ctx.Err() == nil; retry++ {
		deserted, err := l.store.Deserted(ctx, this.Execution, this.Partition, this.Name, exit)
		if deserted {
			l.log.WarnContext(ctx, fmt.Sprintf("worker %s left its partition unfinished: %v", this.Name, exit), "execution", this.Execution)
		}
		if !flow.IsOutage(err) {
			return // after any other error the lease still lapses
		}
		_ = flow.Sleep(ctx, flow.OutageBackoff(retry))
	}
}

// Drained reports whether no worker is running or waiting to.
func (l *Launcher) Drained(context.Context, string) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.launches) == 0, nil
}

// Withdraw ends the workers of an execution that has ended.
func (l *Launcher) Withdraw(ctx context.Context, _ string, execution int64) error {
	l.await(func(one *launch) bool {
		if one.Execution == execution {
			one.cancel(ErrDismissed)
		}
		return one.Execution == execution
	})
	return l.platform.Clear(ctx, execution)
}

// await waits for the launches that choose picks.
func (l *Launcher) await(choose func(*launch) bool) {
	var chosen []*launch
	l.mu.Lock()
	for _, one := range l.launches {
		if choose(one) {
			chosen = append(chosen, one)
		}
	}
	l.mu.Unlock()
	for _, one := range chosen {
		<-one.done
	}
}

// Listen calls hear whenever one of an execution's workers has ended.
func (l *Launcher) Listen(execution int64, hear func(messaging.Report)) (stop func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners[execution] = hear
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.listeners, execution)
	}, nil
}
