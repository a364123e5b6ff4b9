package step_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// runBundled runs s with lists of numbers as items. A bundle holds up to five that have no fault before the writer.
func runBundled(t *testing.T, s *script, opts steptest.Options) steptest.Result[[]int] {
	t.Helper()
	opts.OwnWriter, s.opts.Backoff = true, 1
	return steptest.Run[[]int](t, step.Chunk("numbers", func(step.None) step.Pipeline {
		r := &scriptReader{script: s}
		process := func(_ context.Context, n int) ([]int, error) { return []int{n}, s.call("process", s.process, n) }
		bundle := func(_ context.Context, most int) (numbers []int, records int) {
			s.mu.Lock()
			defer s.mu.Unlock()
			for ; len(numbers) < min(most, 5) && r.next <= s.last && s.read[r.next].err == nil && s.process[r.next].err == nil; r.next++ {
				numbers = append(numbers, r.next)
			}
			return numbers, len(numbers)
		}
		return step.PipeBundles(r, process, bundle, step.WriterFunc(func(_ context.Context, _ pgx.Tx, items [][]int) error {
			return s.call("write", s.write, slices.Concat(items...)...)
		}))
	}).With(s.opts), step.None{}, opts)
}

func TestBundlesChangeNothing(t *testing.T) {
	t.Parallel()
	bundled, reopened := 0, 0
	for seed := range uint64(1000) {
		draw := func() (*script, steptest.Options) {
			random := rand.New(rand.NewPCG(seed, 1))
			s := &script{last: random.IntN(60) - 1, opts: step.Options{ChunkItems: 1 + random.IntN(12), MaxRejects: random.IntN(10)}}
			s.read = randomFaults(random, s.last, fault{errBad, -1}, fault{errBadAtLast, -1})
			s.process = randomFaults(random, s.last, fault{errBad, -1}, fault{step.ErrFilter, -1})
			s.write = randomFaults(random, s.last, []fault{{errBad, -1}, {errBadAtLast, -1}, {errPassing, 2}}[random.IntN(3)])
			return s, steptest.Options{CrashBeforeCommit: []int{1 + random.IntN(12)}, CrashAfterCommit: []int{1 + random.IntN(12)}}
		}
		plain, opts := draw()
		want := plain.run(t, opts)
		s, opts := draw()
		got := runBundled(t, s, opts)

		equal(t, "items", spell(slices.Concat(got.Items...)), spell(want.Items))
		equal(t, "counters", tally(got), tally(want))
		equal(t, "checkpoints", slices.Equal(got.Checkpoints, want.Checkpoints), true)
		equal(t, "rejects", slices.EqualFunc(got.Rejects, want.Rejects, func(a, b steptest.Reject) bool {
			return a.Position == b.Position && a.Phase == b.Phase
		}), true)
		if want.Err != nil {
			mentions(t, got.Err, want.Err.Error())
		}
		if t.Failed() {
			t.Fatalf("seed %d: %+v", seed, s.opts)
		}
		bundled += min(len(want.Items)-len(got.Items), 1)
		reopened += min(len(s.called("open"))-len(plain.called("open"))/2, 1)
	}
	if min(bundled, reopened) < 30 {
		t.Errorf("only %d runs wrote a bundle, and %d were reopened for one", bundled, reopened)
	}
}

func TestNoBundlesWithARateOrConcurrency(t *testing.T) {
	t.Parallel()
	for opts, items := range map[step.Options]int{{}: 4, {Rate: 1e6}: 20, {Concurrency: 2}: 20} {
		equal(t, "items", len(runBundled(t, &script{last: 19, opts: opts}, steptest.Options{}).Items), items)
	}
}
