package step

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Task describes a tasklet. It runs at least once: after a crash it is called
// again. Stopping the run cancels its context.
func Task[A any](name string, fn func(ctx context.Context, env *Env, arg A) error) Step[A] {
	return define(name, true, fn != nil, func(ctx context.Context, task *flow.Task, arg A) error {
		return untilStopped(ctx, task, func(ctx context.Context) error { return fn(ctx, (*Env)(task.Env), arg) })
	})
}

// TaskTx is like [Task], but what fn does in tx commits together with the record
// that the step is done, so it takes effect exactly once.
func TaskTx[A any](name string, fn func(ctx context.Context, env *Env, tx pgx.Tx, arg A) error) Step[A] {
	return define(name, true, fn != nil, func(ctx context.Context, task *flow.Task, arg A) error {
		if task.Checkpoint.Writer != nil {
			return nil // it committed, and its worker was lost before it could say so
		}
		entry, err := task.Ledger.Begin(ctx)
		if err != nil {
			return err
		}
		err = untilStopped(ctx, task, func(ctx context.Context) error { return fn(ctx, (*Env)(task.Env), entry.Tx(), arg) })
		if err == nil {
			_, err = entry.Commit(ctx, flow.Progress{
				Checkpoint: flow.Checkpoint{Writer: flow.JSON("true")},
				Results:    task.Env.Engine.TakeResults(),
				Durable:    true,
			})
		}
		if err != nil {
			return entry.Abort(ctx, err)
		}
		return nil
	})
}

// untilStopped calls fn with a context that a stop request cancels. Whatever
// error fn then returns is taken to be the result of that.
func untilStopped(ctx context.Context, task *flow.Task, fn func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(task.Stop, func() { cancel(ErrStopped) })()
	err := flow.Guard(func() error { return fn(ctx) })
	if err != nil && errors.Is(context.Cause(ctx), ErrStopped) {
		return ErrStopped
	}
	return err
}
