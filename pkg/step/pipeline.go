package step

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Pipeline is a reader, processor and writer whose types agree. [Pipe] makes one.
type Pipeline struct {
	// pass opens the streams at the checkpoint and runs chunks until the input
	// ends or something goes wrong.
	pass func(ctx context.Context, run *partitionRun) error
}

// Pipe joins the three. The compiler infers all four type arguments.
//
// The writer runs while the next chunk is read and processed, so whatever it shares
// with the other two needs a lock.
func Pipe[I, O, RC, WC any](r Reader[I, RC], process func(context.Context, I) (O, error), w Writer[O, WC]) Pipeline {
	return PipeBundles(r, process, nil, w)
}

// PipeBundles is [Pipe] for records so short that passing them on singly costs more than
// their work. Before each Read, bundle may move r past up to most records, and make
// one item of them. It leaves to r and process any record that it has doubts about.
//
// If w rejects a chunk that holds a bundle, the partition is reopened at its checkpoint
// and goes on without bundles. So where rejects are allowed, bundles wait for a chunk that
// w takes whole. A step with a Rate or Concurrency has none.
func PipeBundles[I, O, RC, WC any](r Reader[I, RC], process func(context.Context, I) (O, error),
	bundle func(ctx context.Context, most int) (item O, records int), w Writer[O, WC],
) Pipeline {
	return Pipeline{pass: func(ctx context.Context, run *partitionRun) (err error) {
		fill := &filler[I, O]{partitionRun: run, read: r.Read, process: process, name: fmt.Sprintf("partition %d", run.env.Partition)}
		fill.located, _ = r.(Located)
		if !run.unbundled && run.opts.Rate == 0 && run.opts.Concurrency <= 1 {
			fill.bundle = bundle
		}
		if fill.checkpoint, err = open(ctx, run.env, "reader", r, run.stored.Reader); err != nil {
			return err
		}
		defer func() { err = worse(err, closeStream("reader", r)) }()

		commit := &committer[O]{partitionRun: run}
		if run.unbundled {
			commit.stride = run.opts.ChunkItems // a bad item is known to be near
		}
		if divert := run.task.Divert; divert != nil {
			commit.write = func(_ context.Context, _ pgx.Tx, items []O) error { return divert(items) }
			commit.checkpoint = func() (flow.JSON, error) { return nil, nil }
			return runPass(ctx, fill, commit)
		}
		commit.write = w.Write
		if sifter, ok := w.(Sifter[O]); ok {
			commit.sifter = sifter.Sift
		}
		if seen, ok := run.task.Ledger.(witness); ok {
			commit.showTo(seen)
		}
		commit.finisher, _ = w.(Finisher)
		if commit.checkpoint, err = open(ctx, run.env, "writer", w, run.stored.Writer); err != nil {
			return err
		}
		defer func() { err = worse(err, closeStream("writer", w)) }()
		return runPass(ctx, fill, commit)
	}}
}

// witness is a ledger that holds on to the items that were written, as a test's does.
type witness interface{ Witness(items any) error }

// showTo has seen told of every item that is written.
func (w *committer[O]) showTo(seen witness) {
	write, sift := w.write, w.sifter
	w.write = func(ctx context.Context, tx pgx.Tx, items []O) error {
		if err := write(ctx, tx, items); err != nil {
			return err
		}
		return seen.Witness(items)
	}
	if sift == nil {
		return
	}
	w.sifter = func(ctx context.Context, tx pgx.Tx, items []O, room int) ([]Refusal, error) {
		refused, err := sift(ctx, tx, items, room)
		if err != nil {
			return nil, err
		}
		written := slices.Clone(items)
		for _, r := range slices.Backward(refused) {
			written = slices.Delete(written, r.Index, r.Index+1)
		}
		return refused, seen.Witness(written)
	}
}

// open opens s at a stored checkpoint, and returns the way to take the next ones.
func open[C any](ctx context.Context, env *Env, role string, s Stream[C], stored flow.JSON) (func() (flow.JSON, error), error) {
	what := "the " + role + "'s checkpoint"
	from, err := flow.Decode[C](stored)
	if err = errors.Join(flow.Storable[C](), err); err != nil {
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	if err := s.Open(ctx, env, from); err != nil {
		return nil, err
	}
	return func() (flow.JSON, error) { return encodeState(what, s.Checkpoint()) }, nil
}

func closeStream[C any](role string, s Stream[C]) error {
	if err := flow.Guard(s.Close); err != nil {
		return fatal{fmt.Errorf("close the %s: %w", role, err)}
	}
	return nil
}

// runPass fills one chunk while the one before it commits.
func runPass[I, O any](ctx context.Context, fill *filler[I, O], commit *committer[O]) error {
	filling, cancel := context.WithCancel(ctx)
	empty, full := make(chan *chunk[O], 2), make(chan *chunk[O], 2)
	chunks := []*chunk[O]{newChunk[O](filling, fill.partitionRun), newChunk[O](filling, fill.partitionRun)}
	empty <- chunks[0]
	if fill.hooks.BeforeChunk == nil { // the hook must not overtake the commit before it
		empty <- chunks[1]
	}

	fill.next = fill.total.Read
	go func() {
		defer close(full)
		for c := range empty {
			c.err = flow.Guard(func() error { return fill.fill(c) })
			final := c.err != nil || c.last || c.stopped
			if full <- c; final {
				return
			}
		}
	}()
	defer func() {
		// The reader must be idle before it is closed.
		cancel()
		close(empty)
		for range full {
			continue
		}
		for _, c := range chunks {
			c.close()
		}
	}()

	for {
		c := <-full
		if c.err == nil {
			c.err = commit.commit(ctx, c)
		}
		switch {
		case c.err != nil:
			return discarded{c.err}
		case c.afterErr != nil:
			return fatal{c.afterErr}
		case c.last:
			return nil
		case c.stopped:
			return ErrStopped
		}
		empty <- c
	}
}

// discarded is an error that cost a chunk.
type discarded struct{ error }

func (e discarded) Unwrap() error { return e.error }
