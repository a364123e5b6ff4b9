package step

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Hooks are optional functions that the engine calls as a job runs. The job's
// two run on the manager; the others run on workers, for each partition, and
// env.Step tells the steps apart. An error from a hook fails its step or job.
// After a crash any hook may be called again.
type Hooks struct {
	BeforeJob func(ctx context.Context, env *Env) error
	// AfterJob is called for every outcome: nil, [ErrStopped] or the failure.
	AfterJob func(ctx context.Context, env *Env, outcome error) error

	BeforeStep func(ctx context.Context, env *Env) error
	// AfterStep is called for every outcome, like AfterJob.
	AfterStep func(ctx context.Context, env *Env, outcome error) error

	// BeforeChunk is called before a chunk's first read, and so also before the
	// read that finds the end of the input.
	BeforeChunk func(ctx context.Context, env *Env) error
	// AfterChunk follows each commit, with the partition's totals so far.
	AfterChunk func(ctx context.Context, env *Env, total Counts) error
	// OnChunkError is called when a chunk has been discarded because of err.
	OnChunkError func(ctx context.Context, env *Env, err error) error
	// OnRetry is called before each retry of a record, counted from 1. With
	// Options.Concurrency it may be called from several goroutines at once.
	OnRetry func(ctx context.Context, env *Env, retry int, err error) error
	// OnReject runs in the transaction that stores the reject, so what it writes
	// in tx is stored exactly once.
	OnReject func(ctx context.Context, env *Env, tx pgx.Tx, record Origin, reason error) error
}

func hooksOf(task *flow.Task) Hooks {
	hooks, _ := task.Hooks.(Hooks)
	return hooks
}

func (h Hooks) aroundStep(ctx context.Context, env *Env, run func() error) error {
	outcome := flow.Guard(func() error {
		if h.BeforeStep != nil {
			if err := h.BeforeStep(ctx, env); err != nil {
				return err
			}
		}
		return run()
	})
	if h.AfterStep == nil || interrupted(ctx, outcome) {
		return outcome
	}
	return worse(outcome, flow.Guard(func() error { return h.AfterStep(ctx, env, outcome) }))
}

// interrupted reports whether err is the engine's business rather than an
// outcome: the partition will be taken up again, here or elsewhere.
func interrupted(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || flow.IsOutage(err) ||
		errors.Is(err, flow.ErrClaimLost) || errors.Is(err, flow.ErrDeclined))
}

// worse combines an outcome with the error of whatever had to run after it.
func worse(outcome, after error) error {
	switch {
	case after == nil:
		return outcome
	case outcome == nil || errors.Is(outcome, ErrStopped):
		return after
	default:
		return errors.Join(outcome, after)
	}
}
