package steptest

import (
	"context"
	"reflect"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Target is an empty place to write to, such as a new folder or table.
type Target[T, C, R any] struct {
	Env    *step.Env                // from [Env]; with a DB, chunks are real transactions
	Writer func() step.Writer[T, C] // makes a fresh writer to this place
	Output func() R                 // reads back what the place holds
}

// CheckWriter writes chunks to a new target, and returns its output. It then does
// so again for every checkpoint, with a fresh writer taking over there: at once,
// after a chunk that did not commit, and after all the rest did not. The former
// writer is closed first, as in a rollback, or left open, as in a crash. It fails
// t unless the output is the same every time.
func CheckWriter[T, C, R any](t testing.TB, chunks [][]T, newTarget func() Target[T, C, R]) R {
	t.Helper()
	// The end of the input is one more commit, with no items.
	commits := len(chunks) + 1
	start := func(target Target[T, C, R], attempt int, from flow.JSON) writing[T, C] {
		t.Helper()
		w := writing[T, C]{t, claim(target.Env, attempt), target.Writer(), chunks}
		open(t, w.env, w.writer, from)
		return w
	}
	finish := func(target Target[T, C, R], attempt, done int, from flow.JSON) R {
		t.Helper()
		w := start(target, attempt, from)
		w.write(min(done, len(chunks)), commits, pgx.Tx.Commit)
		closeStream(t, w.writer)
		return target.Output()
	}

	want := finish(newTarget(), 1, 0, nil)
	for done := range commits + 1 {
		for _, lost := range []int{0, 1, commits} {
			for _, closed := range []bool{true, false} {
				target := newTarget()
				former := start(target, 1, nil)
				at := former.write(0, done, pgx.Tx.Commit)
				former.write(done, min(done+lost, commits), pgx.Tx.Rollback)
				if closed {
					closeStream(t, former.writer)
				}
				got := finish(target, 2, done, at)
				if !closed {
					_ = former.writer.Close() // it may well object to what its successor did
				}
				if !reflect.DeepEqual(got, want) {
					t.Fatalf("reopened at %q, after %d commits and %d that were lost, the output is\n%v\nbut an unbroken run gives\n%v",
						at, done, min(lost, commits-done), got, want)
				}
			}
		}
	}
	return want
}

type writing[T, C any] struct {
	t      testing.TB
	env    *step.Env
	writer step.Writer[T, C]
	chunks [][]T
}

// write does the commits from first up to last, ending each transaction with end,
// and returns the last checkpoint.
func (w writing[T, C]) write(first, last int, end func(pgx.Tx, context.Context) error) (at flow.JSON) {
	w.t.Helper()
	ctx := w.t.Context()
	for i := first; i < last; i++ {
		tx, err := begin(ctx, w.env)
		if err != nil {
			w.t.Fatalf("begin: %v", err)
		}
		if finisher, ok := w.writer.(step.Finisher); ok && i == len(w.chunks) {
			err = finisher.Finish(ctx)
		} else if i < len(w.chunks) && len(w.chunks[i]) > 0 {
			err = w.writer.Write(ctx, tx, w.chunks[i])
		}
		if tx != nil && err == nil {
			err = end(tx, ctx)
		} else if tx != nil {
			_ = tx.Rollback(ctx) // the writer's error is the one to report
		}
		if err != nil {
			w.t.Fatalf("commit %d: %v", i+1, err)
		}
		at = checkpoint(w.t, w.writer)
	}
	return at
}
