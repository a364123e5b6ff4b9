package step_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// These tests run on synctest's clock, so their hours take no time.

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var opened []time.Time
		s := &script{
			opts: step.Options{MaxRetries: 4, Backoff: time.Second, MaxBackoff: 5 * time.Second}, read: always(errPassing, 0),
			on: at("open reader", func() error { opened = append(opened, time.Now()); return nil }),
		}
		mentions(t, s.run(t, steptest.Options{}).Err, "record 1: boom (retried 4 times)")
		for i, seconds := range []time.Duration{1, 2, 4, 5} {
			if wait, most := opened[i+1].Sub(opened[i]), seconds*time.Second; wait > most || wait < most*3/4 {
				t.Errorf("wait %d was %v, want up to a quarter below %v", i+1, wait, most)
			}
		}
	})
}

func TestRetryAfterWaitsAsLongAsItAsks(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		s := &script{process: always(step.RetryAfter(errBoom, time.Minute), 0)}
		mentions(t, s.run(t, steptest.Options{}).Err, "boom (retried 3 times)")
		equal(t, "waited", time.Since(began), 3*time.Minute)
	})
}

func TestStopInterruptsEveryWait(t *testing.T) {
	t.Parallel()
	for want, s := range map[string]*script{
		"rollbacks 1, stopped":                               {last: 3, opts: step.Options{Backoff: time.Hour}, read: once(errPassing, 1)},
		"read 2, written 2, commits 1, rollbacks 1, stopped": {last: 3, opts: step.Options{ChunkItems: 2}, process: once(step.RetryAfter(errBoom, time.Hour), 2)},
		"read 1, written 1, commits 1, stopped":              {last: 3, opts: step.Options{Rate: 0.001}},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			stop, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			equal(t, "counters", tally(s.run(t, steptest.Options{Stop: stop})), want)
			equal(t, "waited", time.Since(began), time.Second)
		})
	}
}

func slowly(wait time.Duration) func(string) error {
	return func(call string) error {
		if strings.HasPrefix(call, "process") {
			time.Sleep(wait)
		}
		return nil
	}
}

func TestSlowChunkCommitsAfterFiveSeconds(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &script{first: 1, last: 7, on: slowly(2 * time.Second)}
		equal(t, "chunks", spell(s.run(t, steptest.Options{}).Chunks...), "[1..3] [4..6] [7]")
	})
}

func TestConcurrencyIsBoundedAndKeepsTheOrder(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var running, started, crowded, full atomic.Int64
		s := &script{last: 39, opts: step.Options{ChunkItems: 20, Concurrency: 4}, on: func(call string) error {
			if strings.HasPrefix(call, "process") {
				now := running.Add(1)
				defer running.Add(-1)
				crowded.Add(now / 5)
				full.Add(now / 4)
				time.Sleep(time.Duration(100-started.Add(1)*7%50) * time.Millisecond)
			}
			return nil
		}}
		equal(t, "chunks", spell(s.run(t, steptest.Options{}).Chunks...), "[0..19] [20..39]")
		equal(t, "times with more than 4 at once", crowded.Load(), 0)
		equal(t, "ever 4 at once", full.Load() > 0, true)
	})
}

// count reads the numbers of a span.
func count(span partition.Span) step.Reader[int64, int64] {
	return step.ReaderFunc(func(_ context.Context, done int64) (int64, int64, error) {
		if done >= span.Size() {
			return 0, done, step.ErrEnd
		}
		return span.Start + done, done + 1, nil
	})
}

// inThree runs process over the numbers below total, in three partitions.
func inThree(total int64, process func(context.Context, int64) (int64, error)) step.Step[step.None] {
	return partition.Each(
		func(context.Context, *step.Env, step.None) ([]partition.Span, error) {
			return partition.Spans(total, 3), nil
		},
		step.Chunk("numbers", func(span partition.Span) step.Pipeline {
			return step.Pipe(count(span), process, step.WriterFunc[int64](nil))
		}))
}

func TestRateHoldsInEverySecondAcrossPartitionsAndAfterAPause(t *testing.T) {
	t.Parallel()
	for _, rate := range []int{2, 100} {
		synctest.Test(t, func(t *testing.T) {
			var seen []time.Time
			got := steptest.Run[int64](t, inThree(300, func(_ context.Context, n int64) (int64, error) {
				if seen = append(seen, time.Now()); n == 41 {
					time.Sleep(10 * time.Second)
				}
				return n, nil
			}).With(step.Options{Rate: float64(rate)}), step.None{}, steptest.Options{})
			equal(t, "written", got.Counts.Written, 300)
			for i := rate; i < len(seen); i++ {
				if took := seen[i].Sub(seen[i-rate]); took < time.Second {
					t.Fatalf("%d records up to number %d took only %v", rate, i, took)
				}
			}
			if took, most := seen[299].Sub(seen[0]), 10*time.Second+330*time.Second/time.Duration(rate); took > most {
				t.Errorf("all took %v, want at most %v", took, most)
			}
		})
	}
}
