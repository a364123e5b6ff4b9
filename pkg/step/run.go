package step

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/windrow-batch/windrow/internal/flow"
)

// partitionRun is what outlives a rollback: the last commit and the retry budgets.
type partitionRun struct {
	task  *flow.Task
	env   *Env
	opts  Options
	hooks Hooks
	pacer pacer

	stop context.Context
	halt context.CancelFunc // ends stop

	// calm is unset while the writer is likely to reject an item, which would waste any bundles.
	calm atomic.Bool

	stored flow.Checkpoint
	total  flow.Counts

	// These change only between passes.
	retries   map[int64]int // spent so far, by record number
	replayEnd int64         // records before this one commit one at a time
	unbundled bool          // the writer has rejected a chunk that held a bundle
}

// runChunks runs one partition to its end, through any retries with rollback.
func runChunks(ctx context.Context, task *flow.Task, build func() Pipeline) error {
	run := &partitionRun{
		task: task, env: (*Env)(task.Env), opts: optionsOf(task), hooks: hooksOf(task),
		stored: task.Checkpoint, total: task.Counts, retries: map[int64]int{},
	}
	run.calm.Store(run.opts.MaxRejects == 0)
	run.pacer = pacer{ledger: task.Ledger, rate: run.opts.Rate}
	run.stop, run.halt = context.WithCancel(task.Stop)
	defer run.halt()

	for {
		pipeline := build()
		if pipeline.pass == nil {
			return errors.New("the step's function returned a Pipeline that step.Pipe did not make")
		}
		err := pipeline.pass(ctx, run)
		if err == nil || interrupted(ctx, err) {
			return err
		}
		if err := run.recover(ctx, err); err != nil {
			return err
		}
	}
}

// recover returns nil if the partition is to be reopened after cause.
func (r *partitionRun) recover(ctx context.Context, cause error) error {
	if errors.Is(cause, errUnbundle) && !isFatal(cause) {
		r.unbundled = true
		return nil
	}
	stopped := errors.Is(cause, ErrStopped)
	failure, _ := errors.AsType[*recordError](cause)
	if _, ok := errors.AsType[discarded](cause); ok {
		if err := r.task.Ledger.CountRollback(ctx); err != nil {
			return err
		}
		if r.hooks.OnChunkError != nil && !stopped {
			if err := r.hooks.OnChunkError(ctx, r.env, cause); err != nil {
				return errors.Join(cause, err)
			}
		}
	} else {
		// Opening failed, which is charged to the record that it would have read.
		failure = &recordError{err: cause, first: r.total.Read, last: r.total.Read}
	}
	if stopped || failure == nil {
		return cause
	}
	if isFatal(cause) || !r.mayRetry(failure) {
		return r.explain(ctx, cause, failure)
	}

	maps.DeleteFunc(r.retries, func(number int64, _ int) bool { return number < r.total.Read })
	for number := failure.first; number <= failure.last; number++ {
		r.retries[number] += failure.inPlace + 1
	}
	r.replayEnd = max(r.replayEnd, failure.last+1)
	retry := r.retries[failure.first]
	if err := r.onRetry(ctx, retry, failure.err); err != nil {
		return err
	}
	return r.sleep(ctx, flow.Backoff(retry, r.opts.Backoff, r.opts.MaxBackoff))
}

// explain puts the place of the record, if it is known, before cause.
func (r *partitionRun) explain(ctx context.Context, cause error, failure *recordError) error {
	retried := failure.inPlace
	if errors.Is(failure.err, errRetry) {
		retried += r.retries[failure.first]
	}
	if retried > 0 {
		cause = fmt.Errorf("%w (retried %d times)", cause, retried)
	}
	if failure.origin.Input == "" {
		return cause
	}
	return fmt.Errorf("%s: %w", r.env.Engine.Place(ctx, flow.Origin(failure.origin)), cause)
}

// recordError is an error charged to the records first to last.
type recordError struct {
	err         error
	first, last int64
	inPlace     int    // retries that were spent before it, with no rollback
	origin      Origin // if it is about a single record
}

func (e *recordError) Error() string { return e.err.Error() }
func (e *recordError) Unwrap() error { return e.err }

// mayRetry reports whether e asks for a rollback that the records can afford.
func (r *partitionRun) mayRetry(e *recordError) bool {
	if !errors.Is(e.err, errRetry) {
		return false
	}
	for number := e.first; number <= e.last; number++ {
		if r.retries[number]+e.inPlace >= r.opts.MaxRetries {
			return false
		}
	}
	return true
}

// setsAside reports whether e is a reject now.
func (r *partitionRun) setsAside(e *recordError) bool {
	return IsReject(e.err) && !isFatal(e.err) && !flow.IsOutage(e.err) && !r.mayRetry(e)
}

// overLimit is the failure that the first reject too many causes.
func (r *partitionRun) overLimit(reject flow.Reject) error {
	// Only the text is kept: the reason's marks must not steer the engine again.
	err := errors.New(reject.Err.Error())
	hint := "mend the input, or run the same command with --max-rejects N to set such records aside"
	if r.opts.MaxRejects > 0 {
		err = fmt.Errorf("%w (one reject more than the %d allowed)", err, r.opts.MaxRejects)
		hint = "mend the input, or run the same command with a higher --max-rejects"
	}
	if own := flow.HintOf(reject.Err); own != "" {
		hint = own + "; or " + hint
	}
	origin := Origin(reject.Origin)
	origin.Raw = nil
	return &recordError{err: Hint(err, hint), origin: origin}
}

func (r *partitionRun) onRetry(ctx context.Context, retry int, cause error) error {
	r.env.Log.DebugContext(ctx, "retrying", "retry", retry, "error", cause)
	if r.hooks.OnRetry == nil {
		return nil
	}
	if err := r.hooks.OnRetry(ctx, r.env, retry, cause); err != nil {
		return fatal{err}
	}
	return nil
}
