package step_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// model is the chunk loop at its plainest: one record after another, no overlap,
// and bad items found by looking.
type model struct {
	steptest.Result[int]
	last                 int
	opts                 step.Options
	read, process, write faults
	before, after        []int // crashes

	retries   map[int]int
	replayEnd int
	rejected  []int
}

var (
	errSoon      = step.RetryAfter(errBoom, 1)
	errBadAtLast = step.Retry(errBad)
	errModelEnd  = errors.New("end")
	errCrash     = errors.New("crash")
)

func (m *model) run(restarts int) {
	for ; restarts >= 0; restarts-- {
		m.retries, m.replayEnd = map[int]int{}, 0
		for m.Err = nil; m.Err == nil; {
			m.Err = m.chunk()
		}
		switch {
		case errors.Is(m.Err, errModelEnd):
			m.Err = nil
			return
		case errors.Is(m.Err, errCrash):
			restarts++
		}
	}
}

//nolint:errorlint // the model knows each error by identity
func (m *model) retriable(err error, first, last int) bool {
	for n := first; n <= last; n++ {
		if m.retries[n] >= m.opts.MaxRetries {
			return false
		}
	}
	return err == errPassing || err == errBadAtLast
}

// discard drops the chunk, and returns nil if it is to be replayed.
func (m *model) discard(err error, first, last int) error {
	if m.Rollbacks++; !m.retriable(err, first, last) {
		return err
	}
	for n := first; n <= last; n++ {
		m.retries[n]++
	}
	m.replayEnd = max(m.replayEnd, last+1)
	return nil
}

func (m *model) chunk() error {
	start := int(m.Counts.Read)
	var items, rejected []int
	next, filled, ended := start, 0, false
	for filled < m.opts.ChunkItems && (next == start || start >= m.replayEnd) {
		if ended = next > m.last; ended {
			break
		}
		n := next
		next++
		err := m.read.strike(n)
		if err == nil {
			filled++
			err = m.process.strike(n)
			for spent := m.retries[n]; errors.Is(err, errSoon) && spent < m.opts.MaxRetries; spent++ {
				err = m.process.strike(n)
			}
		}
		switch {
		case err == nil:
			items = append(items, n)
		case errors.Is(err, step.ErrFilter):
		case step.IsReject(err) && !m.retriable(err, n, n):
			if rejected = append(rejected, n); len(rejected) > m.opts.MaxRejects {
				return m.discard(errBoom, n, n)
			}
		default:
			return m.discard(err, n, n)
		}
	}
	if err := m.write.strike(items...); err != nil && (!step.IsReject(err) || m.retriable(err, start, next-1)) {
		return m.discard(err, start, next-1)
	}
	items = slices.DeleteFunc(items, func(n int) bool {
		bad := step.IsReject(m.write[n].err)
		if bad {
			rejected = append(rejected, n)
		}
		return bad
	})
	if len(m.rejected)+len(rejected) > m.opts.MaxRejects {
		return m.discard(errBoom, start, start)
	}

	number := m.Commits + 1
	if crash(&m.before, number) {
		return errCrash
	}
	if next > start {
		m.Commits++
		m.Checkpoints = append(m.Checkpoints, fmt.Sprint(next-1))
	}
	m.Items, m.rejected = append(m.Items, items...), append(m.rejected, rejected...)
	m.Counts = step.Counts{
		Read: int64(next), Written: int64(len(m.Items)), Rejected: int64(len(m.rejected)), Filtered: int64(next - len(m.Items) - len(m.rejected)),
	}
	switch {
	case crash(&m.after, number):
		return errCrash
	case ended:
		return errModelEnd
	}
	return nil
}

func crash(planned *[]int, commit int) bool {
	at := slices.Index(*planned, commit)
	if at >= 0 {
		*planned = slices.Delete(*planned, at, at+1)
	}
	return at >= 0
}

// randomFaults gives some items one of kinds each.
func randomFaults(random *rand.Rand, last int, kinds ...fault) faults {
	all := faults{}
	for range random.IntN(4) {
		all[random.IntN(last+2)] = kinds[random.IntN(len(kinds))]
	}
	return all
}

func TestLoopAgreesWithASerialModel(t *testing.T) {
	t.Parallel()
	outcomes := map[bool]int{}
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := &script{last: random.IntN(40) - 1, opts: step.Options{
			ChunkItems: 1 + random.IntN(9), MaxRejects: random.IntN(8), MaxRetries: 1 + random.IntN(3), Concurrency: 1 + random.IntN(4),
		}}
		var opts steptest.Options
		lasting := []fault{{errBad, -1}, {errBad, -1}, {errBadAtLast, -1}, {errBadAtLast, -1}, {errPassing, -1}}
		passing := []fault{{errPassing, 1}, {errPassing, 2}, {errPassing, 4}, {errBoom, 1}}
		processing := []fault{{step.ErrFilter, -1}, {step.ErrFilter, -1}}
		// Working ahead would use up a fault that strikes only so often, in a chunk
		// that is then dropped. So such faults meet either a loop that cannot work
		// ahead, or the writer, which is never ahead.
		early := lasting
		if seed%2 == 0 {
			s.opts.Concurrency, opts.Hooks = 1, hooksTo(func(string, ...any) error { return nil })
			early, processing = slices.Concat(lasting, passing), append(processing, fault{errSoon, 1}, fault{errSoon, 3})
		}
		s.read = randomFaults(random, s.last, early...)
		s.process = randomFaults(random, s.last, slices.Concat(early, processing)...)
		// Which of two kinds of write error shows first depends on how items are grouped.
		s.write = randomFaults(random, s.last, [][]fault{passing, {{errBad, -1}}, {{errBadAtLast, -1}}}[random.IntN(3)]...)
		for range random.IntN(3) {
			opts.CrashBeforeCommit = append(opts.CrashBeforeCommit, 1+random.IntN(12))
			opts.CrashAfterCommit = append(opts.CrashAfterCommit, 1+random.IntN(12))
		}
		opts.Restarts = random.IntN(3)

		want := &model{
			last: s.last, opts: s.opts, read: maps.Clone(s.read), process: maps.Clone(s.process), write: maps.Clone(s.write),
			before: slices.Clone(opts.CrashBeforeCommit), after: slices.Clone(opts.CrashAfterCommit),
		}
		want.run(opts.Restarts)
		got := s.run(t, opts)

		var rejected []int
		for _, reject := range got.Rejects {
			rejected = append(rejected, int(reject.Position-1))
		}
		equal(t, "items", spell(got.Items), spell(want.Items))
		equal(t, "rejects", spell(rejected), spell(want.rejected))
		equal(t, "checkpoints", fmt.Sprint(got.Checkpoints), fmt.Sprint(want.Checkpoints))
		equal(t, "counters", tally(got), tally(want.Result))
		equal(t, "every open is closed", len(s.called("open")), len(s.called("close")))
		if finishes := s.called("finish"); got.Err == nil {
			equal(t, "the writer's own count", finishes[len(finishes)-1], fmt.Sprint("finish ", len(got.Items)))
		}
		if t.Failed() {
			t.Fatalf("seed %d: %+v\n%v\n%q", seed, s.opts, got.Err, s.calls)
		}
		outcomes[got.Err == nil]++
	}
	if min(outcomes[true], outcomes[false]) < 500 {
		t.Errorf("completed and failed runs are out of balance: %v", outcomes)
	}
}
