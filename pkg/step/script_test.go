package step_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	errBoom    = errors.New("boom")
	errBad     = step.Reject(errBoom)
	errPassing = step.Retry(errBoom)
)

// fault is an error that an item causes so many times; -1 is always.
type fault struct {
	err   error
	times int
}

type faults map[int]fault

func once(err error, items ...int) faults   { return inject(fault{err, 1}, items) }
func always(err error, items ...int) faults { return inject(fault{err, -1}, items) }

func inject(f fault, items []int) faults {
	all := faults{}
	for _, item := range items {
		all[item] = f
	}
	return all
}

// strike returns the error of the first of items that still has one.
func (f faults) strike(items ...int) error {
	for _, item := range items {
		if due := f[item]; due.times != 0 {
			f[item] = fault{due.err, due.times - 1}
			return due.err
		}
	}
	return nil
}

// script is a step over the numbers first to last, which fails where it is told to.
// Its reader's checkpoint is the last number read, and its writer's a count of items.
type script struct {
	first, last          int
	opts                 step.Options
	read, process, write faults
	// on is shown every call, such as "open reader" or "process 3", and may fail it.
	on func(call string) error

	mu    sync.Mutex
	calls []string
}

func (s *script) call(call string, planned faults, items ...int) error {
	s.mu.Lock()
	s.calls = append(s.calls, call)
	err := planned.strike(items...)
	s.mu.Unlock()
	if err == nil && s.on != nil {
		return s.on(call)
	}
	return err
}

// called returns the calls that begin with one of the given words.
func (s *script) called(words ...string) []string {
	return slices.DeleteFunc(slices.Clone(s.calls), func(call string) bool {
		word, _, _ := strings.Cut(call, " ")
		return !slices.Contains(words, word)
	})
}

func (s *script) run(t *testing.T, opts steptest.Options) steptest.Result[int] {
	t.Helper()
	if s.opts.Backoff == 0 {
		s.opts.Backoff = time.Nanosecond
	}
	opts.OwnWriter = true
	return steptest.Run[int](t, step.Chunk("numbers", func(step.None) step.Pipeline {
		return step.Pipe(&scriptReader{script: s}, func(_ context.Context, n int) (int, error) {
			return n, s.call(fmt.Sprint("process ", n), s.process, n)
		}, &scriptWriter{script: s})
	}).With(s.opts), step.None{}, opts)
}

type scriptReader struct {
	*script
	next int
}

func (r *scriptReader) Open(_ context.Context, _ *step.Env, from *int) error {
	if r.next = r.first; from != nil {
		r.next = *from + 1
	}
	return r.call("open reader", nil)
}

func (r *scriptReader) Read(context.Context) (int, error) {
	n := r.next
	if n > r.last {
		return 0, step.ErrEnd
	}
	r.next++
	return n, r.call(fmt.Sprint("read ", n), r.read, n)
}

func (r *scriptReader) Checkpoint() *int { return new(r.next - 1) }
func (r *scriptReader) Close() error     { return r.call("close reader", nil) }

type scriptWriter struct {
	*script
	taken int
}

func (w *scriptWriter) Open(_ context.Context, _ *step.Env, from int) error {
	w.taken = from
	return w.call("open writer", nil)
}

func (w *scriptWriter) Write(_ context.Context, _ pgx.Tx, items []int) error {
	err := w.call("write "+spell(items), w.write, items...)
	if err == nil {
		w.taken += len(items)
	}
	return err
}

func (w *scriptWriter) Finish(context.Context) error {
	return w.call(fmt.Sprint("finish ", w.taken), nil)
}
func (w *scriptWriter) Checkpoint() int { return w.taken }
func (w *scriptWriter) Close() error    { return w.call("close writer", nil) }

// spell writes chunks as in "[1..3] [4,6]".
func spell(chunks ...[]int) string {
	var words []string
	for _, items := range chunks {
		var runs []string
		for from, to := 0, 0; from < len(items); from = to {
			for to++; to < len(items) && items[to] == items[to-1]+1; {
				to++
			}
			if runs = append(runs, fmt.Sprint(items[from])); to-from > 1 {
				runs[len(runs)-1] += fmt.Sprint("..", items[to-1])
			}
		}
		words = append(words, "["+strings.Join(runs, ",")+"]")
	}
	return strings.Join(words, " ")
}

// tally words a result's counters, leaving out those that are zero.
func tally[O any](r steptest.Result[O]) string {
	var words []string
	for i, n := range []int64{r.Counts.Read, r.Counts.Written, r.Counts.Filtered, r.Counts.Rejected, int64(r.Commits), int64(r.Rollbacks)} {
		if n > 0 {
			words = append(words, fmt.Sprint([]string{"read", "written", "filtered", "rejected", "commits", "rollbacks"}[i], " ", n))
		}
	}
	if errors.Is(r.Err, step.ErrStopped) {
		words = append(words, "stopped")
	} else if r.Err != nil {
		words = append(words, "failed")
	}
	return strings.Join(words, ", ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("error %v does not mention %q", err, word)
		}
	}
}

// at returns a script.on that calls fn at one call.
func at(call string, fn func() error) func(string) error {
	return func(now string) error {
		if now == call {
			return fn()
		}
		return nil
	}
}
