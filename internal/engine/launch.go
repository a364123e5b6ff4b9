package engine

import (
	"context"
	"errors"

	"github.com/windrow-batch/windrow/internal/launcher"
	"github.com/windrow-batch/windrow/internal/worker"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// Launch lets an Engine from Open drive runs with no NATS: each partition gets a worker of its own on platform.
func (e *Engine) Launch(ctx context.Context, platform launcher.Platform, maxWorkers int) {
	l := launcher.New(ctx, platform, maxWorkers, e.Store, e.Log)
	e.Dispatcher, e.closers = l, append(e.closers, l.Close)
}

// RunPartition is all that a launched worker does. When ctx ends it commits what it
// has and releases the partition.
func (e *Engine) RunPartition(ctx context.Context, name string, execution, partition int64) error {
	leave, err := e.Store.Enlist(ctx, repo.Worker{Name: name, Crew: name, Jobs: e.Jobs.Queues(), Slots: 1})
	if err != nil {
		return err
	}
	defer leave()
	working, done := worker.WithGrace(ctx)
	defer done()
	runner := &worker.Runner{Name: name, Store: e.Store, Source: e.Source, Jobs: e.Jobs, Log: e.Log}
	if err := runner.Run(working, ctx, execution, partition); !errors.Is(err, repo.ErrNotClaimable) {
		return err
	}
	return nil
}
