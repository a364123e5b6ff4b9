package step

import (
	"context"
	"errors"

	"github.com/windrow-batch/windrow/internal/flow"
)

// sift writes c without the items that the writer rejects.
func (w *committer[O]) sift(ctx context.Context, entry flow.Entry, c *chunk[O]) error {
	if w.sifter == nil || w.siftingFailed {
		return w.search(ctx, entry, c)
	}
	var refused []Refusal
	err := entry.Try(ctx, func() (err error) {
		refused, err = w.sifter(ctx, entry.Tx(), c.items, w.opts.MaxRejects-len(c.rejects))
		return err
	})
	if w.siftingFailed = errors.Is(err, errors.ErrUnsupported) || IsReject(err) && !flow.IsOutage(err); w.siftingFailed {
		return w.search(ctx, entry, c)
	}
	for _, r := range refused {
		c.reject(c.origin(r.Index), "write", r.Err)
	}
	if w.refusal = nil; len(refused) == 0 {
		w.stride = 0
	}
	return err
}

// search writes c under savepoints, and sets aside each item that the writer
// rejects when it is given that item alone. Items go in input order, so of two
// that conflict the earlier one is kept.
func (w *committer[O]) search(ctx context.Context, entry flow.Entry, c *chunk[O]) error {
	found := 0
	// While from < failedEnd, a bad item is thought to lie before failedEnd.
	from, failedEnd, guess := 0, 0, -1
	for from < len(c.items) && len(c.rejects) <= w.opts.MaxRejects {
		to := min(from+w.stride, len(c.items))
		switch {
		case guess > from:
			to = guess
		case guess == from:
			to = from + 1
		case from < failedEnd:
			to = from + max((failedEnd-from)/2, 1)
		}
		err := w.refusal
		if w.refusal = nil; err == nil {
			err = entry.Try(ctx, func() error { return w.write(ctx, entry.Tx(), c.items[from:to]) })
		}
		switch {
		case err == nil:
			from = to
		case !w.setsAside(&recordError{err: err, first: c.number(from), last: c.number(to - 1)}):
			return err
		case to-from == 1:
			c.reject(c.origin(from), "write", err)
			from, failedEnd, found = to, 0, found+1
			// Half the mean gap between bad items keeps both the rewriting and
			// the number of writes small.
			w.stride = max(from/found/2, 1)
		default:
			// A guess that has just proved wrong is not asked for again: halving is sure.
			wrong := guess >= 0
			failedEnd, guess = to, -1
			if s, ok := errors.AsType[suspect](err); ok && !wrong && s.index >= 0 && s.index < to-from {
				guess = from + s.index
			}
		}
		if guess < from {
			guess = -1
		}
		if err == nil && from >= failedEnd {
			w.stride = max(w.stride+w.stride/8+1, from/max(found, 1)/2)
		}
	}
	if found == 0 {
		w.stride, w.siftingFailed = 0, false
	}
	return nil
}
