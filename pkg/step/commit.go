package step

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// committer writes chunks, each in one transaction with its checkpoint.
type committer[O any] struct {
	*partitionRun
	write      func(context.Context, pgx.Tx, []O) error
	checkpoint func() (flow.JSON, error)
	finisher   Finisher // nil if the writer is not one
	// stride is how many items to risk in one write while the writer is rejecting
	// some. While it is 0, whole chunks are written with no savepoint.
	stride  int
	refusal error // of the whole chunk, which a search need not provoke again

	sifter        func(context.Context, pgx.Tx, []O, int) ([]Refusal, error) // nil if the writer is not one
	siftingFailed bool                                                       // since the last chunk that had no bad item
}

// errSift has a chunk written again, this time looking for its bad items.
var errSift = errors.New("sift the chunk")

// errUnbundle has a chunk filled again, with an item for each record.
var errUnbundle = errors.New("fill the chunk without bundles")

func (w *committer[O]) commit(ctx context.Context, c *chunk[O]) error {
	if c.counts.Read == 0 && (!c.last || w.finisher == nil) {
		return nil
	}
	err := w.transact(ctx, c)
	if errors.Is(err, errSift) && !flow.IsOutage(err) {
		err = w.transact(ctx, c)
	}
	if limit, ok := errors.AsType[*flow.RejectLimit](err); ok {
		return w.overLimit(c.rejects[limit.Room])
	}
	if err == nil && c.counts.Read > 0 && w.hooks.AfterChunk != nil {
		c.afterErr = flow.Guard(func() error { return w.hooks.AfterChunk(ctx, w.env, Counts(w.total)) })
	}
	return err
}

func (w *committer[O]) transact(ctx context.Context, c *chunk[O]) error {
	started := time.Now()
	entry, err := w.task.Ledger.Begin(ctx)
	if err != nil {
		return err
	}
	progress := flow.Progress{
		Checkpoint: flow.Checkpoint{Reader: c.checkpoint}, Done: c.progress, MaxRejects: w.opts.MaxRejects,
		FillTime: c.fillTime, ProcessTime: min(c.processTime, c.fillTime),
	}
	err = flow.Guard(func() (err error) {
		if len(c.rejects) > w.opts.MaxRejects {
			return nil // the ledger will refuse the chunk, and say which reject is the one too many
		}
		if err := w.store(ctx, entry, c); err != nil {
			return err
		}
		progress.Checkpoint.Writer, err = w.checkpoint()
		return err
	})
	if err != nil {
		return entry.Abort(ctx, err)
	}

	c.counts.Written = c.counts.Read - c.counts.Filtered - c.counts.Rejected
	progress.Counts, progress.Rejects, progress.WriteTime = c.counts, c.rejects, time.Since(started)
	progress.Results = w.env.Engine.TakeResults()
	stop, err := entry.Commit(ctx, progress)
	if err != nil {
		return entry.Abort(ctx, err)
	}
	w.stored = progress.Checkpoint
	w.total.Add(c.counts)
	w.calm.Store(w.stride == 0)
	if stop {
		w.halt()
	}
	return nil
}

// store does all of a chunk's writing.
func (w *committer[O]) store(ctx context.Context, entry flow.Entry, c *chunk[O]) error {
	if err := w.writeItems(ctx, entry, c); err != nil || len(c.rejects) > w.opts.MaxRejects {
		return err
	}
	if w.hooks.OnReject != nil {
		for _, reject := range c.rejects {
			if err := w.hooks.OnReject(ctx, w.env, entry.Tx(), Origin(reject.Origin), reject.Err); err != nil {
				return err
			}
		}
	}
	if c.last && w.finisher != nil {
		return w.finisher.Finish(ctx)
	}
	return nil
}

func (w *committer[O]) writeItems(ctx context.Context, entry flow.Entry, c *chunk[O]) error {
	if len(c.items) == 0 {
		return nil
	}
	failure := &recordError{first: c.first, last: c.first + c.counts.Read - 1}
	if w.stride > 0 && !c.bundled {
		failure.err = w.sift(ctx, entry, c)
	} else if failure.err = w.write(ctx, entry.Tx(), c.items); w.setsAside(failure) {
		if c.bundled {
			return errUnbundle
		}
		w.stride, w.refusal = len(c.items), failure.err
		return errSift
	}
	if failure.err != nil {
		return failure
	}
	return nil
}
