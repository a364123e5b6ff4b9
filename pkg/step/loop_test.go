package step_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestChunkLoop(t *testing.T) {
	t.Parallel()
	type setup struct {
		first, last          int
		opts                 step.Options
		read, process, write faults
	}
	size := func(items, rejects, retries int) step.Options {
		return step.Options{ChunkItems: items, MaxRejects: rejects, MaxRetries: retries}
	}
	singly := func(first, last int) (words string) {
		for n := first; n <= last; n++ {
			words += fmt.Sprintf("[%d] ", n)
		}
		return words
	}
	soon := step.RetryAfter(errBoom, time.Nanosecond)
	for _, concurrency := range []int{1, 4} {
		for name, c := range map[string]struct {
			setup
			restarts      int
			chunks, tally string
		}{
			"no input commits nothing": {setup: setup{first: 1}},
			"a short last chunk commits": {setup{1, 5, size(2, 0, 0), nil, nil, nil}, 0,
				"[1..2] [3..4] [5]", "read 5, written 5, commits 3"},
			"an exact multiple adds no empty commit": {setup{1, 9, size(3, 0, 0), nil, nil, nil}, 0,
				"[1..3] [4..6] [7..9]", "read 9, written 9, commits 3"},
			"a filtered item fills its chunk": {setup{1, 5, size(2, 0, 0), nil, always(step.ErrFilter, 4), nil}, 0,
				"[1..2] [3] [5]", "read 5, written 4, filtered 1, commits 3"},
			"the writer is not called with no items": {setup{1, 3, size(2, 0, 0), nil, always(step.ErrFilter, 1, 2), nil}, 0,
				"[3]", "read 3, written 1, filtered 2, commits 2"},
			"a plain write error discards the chunk": {setup{1, 3, size(3, 0, 0), nil, nil, always(errBoom, 2)}, 0,
				"", "rollbacks 1, failed"},
			"a plain read error keeps the chunks before it": {setup{1, 30, size(5, 0, 0), once(errBoom, 13), nil, nil}, 0,
				"[1..5] [6..10]", "read 10, written 10, commits 2, rollbacks 1, failed"},
			"a restart goes on from the checkpoint in full chunks": {setup{1, 30, size(5, 0, 0), once(errBoom, 13), nil, nil}, 1,
				"[1..5] [6..10] [11..15] [16..20] [21..25] [26..30]", "read 30, written 30, commits 6, rollbacks 1"},
			"a chunk that rolled back does not move the read position": {setup{1, 9, size(3, 0, 0), nil, nil, once(errBoom, 4)}, 1,
				"[1..3] [4..6] [7..9]", "read 9, written 9, commits 3, rollbacks 1"},
			"a read retry replays up to its record": {setup{0, 29, size(10, 0, 0), once(errPassing, 5), nil, nil}, 0,
				singly(0, 5) + "[6..15] [16..25] [26..29]", "read 30, written 30, commits 9, rollbacks 1"},
			"a write retry replays the whole chunk": {setup{0, 29, size(10, 0, 0), nil, nil, once(errPassing, 10)}, 0,
				"[0..9] " + singly(10, 19) + "[20..29]", "read 30, written 30, commits 12, rollbacks 1"},
			"the first record can be retried": {setup{0, 29, size(10, 0, 0), once(errPassing, 0), nil, nil}, 0,
				"[0] [1..10] [11..20] [21..29]", "read 30, written 30, commits 4, rollbacks 1"},
			"an error during replay leaves its end in place": {setup{0, 9, size(5, 0, 0), nil, nil, faults{0: {errPassing, 2}}}, 0,
				singly(0, 4) + "[5..9]", "read 10, written 10, commits 6, rollbacks 2"},
			"a retry in place keeps the chunk open": {setup{0, 29, size(10, 0, 0), nil, once(soon, 10), nil}, 0,
				"[0..9] [10..19] [20..29]", "read 30, written 30, commits 3"},
			"retries in place run out": {setup{0, 3, size(2, 0, 2), nil, faults{2: {soon, 3}}, nil}, 0,
				"[0..1]", "read 2, written 2, commits 1, rollbacks 1, failed"},
			"both kinds of retry share one budget": {setup{0, 1, size(2, 0, 2), nil, faults{0: {step.Retry(soon), 3}}, nil}, 0,
				"", "rollbacks 1, failed"},
			"a record that always fails spends its budget": {setup{0, 29, size(10, 0, 10), always(errPassing, 27), nil, nil}, 0,
				"[0..9] [10..19] " + singly(20, 26), "read 27, written 27, commits 9, rollbacks 11, failed"},
			"each record has its own budget": {setup{0, 2, size(1, 0, 1), once(errPassing, 0, 1, 2), nil, nil}, 0,
				singly(0, 2), "read 3, written 3, commits 3, rollbacks 3"},
			"a restart renews the budget and ends the replay": {setup{0, 9, size(5, 0, 1), nil, nil, faults{0: {errPassing, 2}}}, 1,
				"[0..4] [5..9]", "read 10, written 10, commits 2, rollbacks 2"},
			"negative MaxRetries never retries": {setup{0, 1, size(2, 0, -1), once(errPassing, 1), nil, nil}, 0,
				"", "rollbacks 1, failed"},
			"a deadlock spends no budget and keeps full chunks": {
				setup{0, 9, size(5, 0, -1), nil, nil, faults{7: {&pgconn.PgError{Code: "40P01"}, 5}}}, 0,
				"[0..4] [5..9]", "read 10, written 10, commits 2"},
			"unreadable records do not fill the chunk": {setup{0, 29, size(10, 2, 0), always(errBad, 19, 29), nil, nil}, 0,
				"[0..9] [10..18,20] [21..28]", "read 30, written 28, rejected 2, commits 3"},
			"one reject too many fails the step": {setup{0, 29, size(10, 2, 0), always(errBad, 0, 19, 29), nil, nil}, 0,
				"[1..10] [11..18,20..21]", "read 22, written 20, rejected 2, commits 2, rollbacks 1, failed"},
			"rejected items fill their chunk": {setup{0, 29, size(10, 2, 0), nil, always(errBad, 0, 29), nil}, 0,
				"[1..9] [10..19] [20..28]", "read 30, written 28, rejected 2, commits 3"},
			"the writer rejects one item": {setup{1, 5, size(2, 2, 0), nil, nil, always(errBad, 4)}, 0,
				"[1..2] [3] [5]", "read 5, written 4, rejected 1, commits 3"},
			"the writer rejects two neighbours": {setup{1, 3, size(3, 2, 0), nil, nil, always(errBad, 2, 3)}, 0,
				"[1]", "read 3, written 1, rejected 2, commits 1"},
			"a retried reject is set aside once its budget is spent": {setup{0, 29, size(10, 1, 1), nil, always(step.Retry(errBad), 5), nil}, 0,
				singly(0, 4) + "[6..15] [16..25] [26..29]", "read 30, written 29, rejected 1, commits 9, rollbacks 1"},
			"the search for a bad item counts nothing twice": {
				setup{1, 5, size(5, 2, 0), nil, faults{2: {step.ErrFilter, -1}, 3: {errBad, -1}}, always(errBad, 4)}, 0,
				"[1] [5]", "read 5, written 2, filtered 1, rejected 2, commits 1"},
		} {
			t.Run(fmt.Sprint(name, "/", concurrency), func(t *testing.T) {
				t.Parallel()
				s := &script{first: c.first, last: c.last, opts: c.opts, read: c.read, process: c.process, write: c.write}
				s.opts.Concurrency = concurrency
				got := s.run(t, steptest.Options{Restarts: c.restarts})
				equal(t, "chunks", spell(got.Chunks...), strings.TrimSpace(c.chunks))
				equal(t, "counters", tally(got), c.tally)
				mentionsCause := got.Err == nil || strings.Contains(got.Err.Error(), "boom")
				equal(t, "the error gives the cause", mentionsCause, true)
			})
		}
	}
}

func TestRetryReplaysOneRecordPerCommitUntilPastTheFailure(t *testing.T) {
	t.Parallel()
	s := &script{first: 1, last: 100, opts: step.Options{ChunkItems: 10}, process: once(errPassing, 38)}
	got := s.run(t, steptest.Options{})
	equal(t, "checkpoints", strings.Join(got.Checkpoints, " "), "10 20 30 31 32 33 34 35 36 37 38 48 58 68 78 88 98 100")
	equal(t, "counters", tally(got), "read 100, written 100, commits 18, rollbacks 1")
	equal(t, "processor calls", len(s.called("process")), 108)
	equal(t, "streams", strings.Join(s.called("open", "finish", "close"), ", "),
		"open reader, open writer, close writer, close reader, open reader, open writer, finish 100, close writer, close reader")
}

func TestWhatWasOpenedIsClosedAfterAnErrorOrAPanic(t *testing.T) {
	t.Parallel()
	const both = "close writer, close reader"
	for call, closed := range map[string]string{
		"open reader": "", "open writer": "close reader", "read 3": both, "process 3": both,
		"write [3..4]": both, "finish 5": both, "close writer": both, "close reader": both,
	} {
		for _, concurrency := range []int{1, 3} {
			for want, fail := range map[string]func() error{
				"boom":         func() error { return errBoom },
				"loop_test.go": func() error { panic("the stack leads here") },
			} {
				s := &script{first: 1, last: 5, opts: step.Options{ChunkItems: 2, Concurrency: concurrency}, on: at(call, fail)}
				mentions(t, s.run(t, steptest.Options{}).Err, want)
				equal(t, "closed after "+call, strings.Join(s.called("close"), ", "), closed)
			}
		}
	}
}

func TestCloseErrorFailsAStepThatWouldHaveRetried(t *testing.T) {
	t.Parallel()
	full := errors.New("disk full")
	s := &script{last: 3, process: once(errPassing, 1), on: at("close writer", func() error { return step.Retry(full) })}
	got := s.run(t, steptest.Options{})
	mentions(t, got.Err, "boom", "close the writer: disk full")
	equal(t, "opened", len(s.called("open")), 2)
}

func TestOpeningCanBeRetried(t *testing.T) {
	t.Parallel()
	s := &script{last: 3, opts: step.Options{MaxRetries: 2}, on: at("open writer", func() error { return errPassing })}
	got := s.run(t, steptest.Options{})
	mentions(t, got.Err, "boom (retried 2 times)")
	equal(t, "closed", len(s.called("close")), 3)
	equal(t, "rollbacks", got.Rollbacks, 0)
}

func TestEndOfInputFromAProcessorIsAFailure(t *testing.T) {
	t.Parallel()
	s := &script{last: 3, process: once(step.ErrEnd, 2)}
	equal(t, "counters", tally(s.run(t, steptest.Options{})), "rollbacks 1, failed")
}

func TestStopCommitsWhatWasProcessedAndARestartDoesTheRest(t *testing.T) {
	t.Parallel()
	for restarts, want := range []string{"[1..5] [6..7]", "[1..5] [6..7] [8..12]"} {
		stop, request := context.WithCancel(t.Context())
		s := &script{first: 1, last: 12, opts: step.Options{ChunkItems: 5}, on: at("process 7", func() error { request(); return nil })}
		got := s.run(t, steptest.Options{Stop: stop, Restarts: restarts})
		request()
		equal(t, "chunks", spell(got.Chunks...), want)
		equal(t, "stopped", errors.Is(got.Err, step.ErrStopped), restarts == 0)
		equal(t, "finished", len(s.called("finish")), restarts)
		equal(t, "rollbacks", got.Rollbacks, 0)
	}
}

func TestStopBeforeTheStartReadsNothing(t *testing.T) {
	t.Parallel()
	stop, request := context.WithCancel(t.Context())
	request()
	s := &script{last: 9}
	equal(t, "counters", tally(s.run(t, steptest.Options{Stop: stop})), "stopped")
	equal(t, "reads", len(s.called("read")), 0)
}
