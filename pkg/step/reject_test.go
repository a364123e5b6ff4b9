package step_test

import (
	"context"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestFirstRejectFailsTheStepAndIsNamed(t *testing.T) {
	t.Parallel()
	bad := func() faults { return always(errBad, 37, 38, 80) }
	for _, s := range []*script{{read: bad()}, {process: bad()}, {write: bad()}} {
		s.first, s.last = 1, 100
		got := s.run(t, steptest.Options{})
		equal(t, "counters", tally(got), "rollbacks 1, failed")
		mentions(t, got.Err, "record 37: boom")
		equal(t, "the hint names the flag", strings.Contains(flow.HintOf(got.Err), "--max-rejects"), true)
	}
}

func TestRejectsKeepTheirPhasePlaceAndContent(t *testing.T) {
	t.Parallel()
	s := &script{first: 11, last: 15, opts: step.Options{MaxRejects: 3}, read: always(errBad, 11), process: always(errBad, 13), write: always(errBad, 15)}
	var got string
	for _, reject := range s.run(t, steptest.Options{}).Rejects {
		got += fmt.Sprintf("%s %d %q %v; ", reject.Phase, reject.Position, reject.Raw, reject.Err)
	}
	equal(t, "rejects", got, `read 1 "" boom; process 3 "13" boom; write 5 "15" boom; `)
}

func TestRejectLimitCoversAllPartitionsAndRestarts(t *testing.T) {
	t.Parallel()
	s := inThree(9, func(_ context.Context, n int64) (int64, error) {
		if n%3 == 1 {
			return 0, errBad
		}
		return n, nil
	})
	got := steptest.Run[int64](t, s.With(step.Options{MaxRejects: 2}), step.None{}, steptest.Options{Restarts: 1})
	equal(t, "counters", tally(got), "read 6, written 4, rejected 2, commits 2, rollbacks 2, failed")
	mentions(t, got.Err, "partition 2 record 2", "one reject more than the 2 allowed")
}

func writeNumbers(total int64, write func(context.Context, pgx.Tx, []int64) error) step.Step[step.None] {
	return step.Chunk("numbers", func(step.None) step.Pipeline {
		return step.Pipe(count(partition.Span{End: total}), step.Same, step.WriterFunc(write))
	})
}

func TestFindingBadItemsTakesFewWrites(t *testing.T) {
	t.Parallel()
	const n = 4096
	random := rand.New(rand.NewPCG(1, 2))
	layouts := [][]int{{0}, {n - 1}, {n / 2}, {100, 101, 102, 103}, {0, 1, 2, n - 1}, random.Perm(n)[:4], random.Perm(n)[:40]}
	for name, guess := range map[string]func(right, count int) int{
		"none":         nil,
		"right":        func(right, _ int) int { return right },
		"always first": func(int, int) int { return 0 },
		"always last":  func(_, count int) int { return count - 1 },
		"one too far":  func(right, _ int) int { return right + 1 },
		"negative":     func(int, int) int { return -7 },
	} {
		for _, bad := range layouts {
			writes := 0
			isBad := func(item int64) bool { return slices.Contains(bad, int(item)) }
			got := steptest.Run[int64](t, writeNumbers(n, func(_ context.Context, _ pgx.Tx, items []int64) error {
				writes++
				switch right := slices.IndexFunc(items, isBad); {
				case right < 0:
					return nil
				case guess == nil:
					return errBad
				default:
					return step.Suspect(guess(right, len(items)), errBad)
				}
			}).With(step.Options{MaxRejects: len(bad)}), step.None{}, steptest.Options{OwnWriter: true})

			k := len(bad)
			equal(t, "counters", tally(got), fmt.Sprintf("read %d, written %d, rejected %d, commits 1", n, n-k, k))
			equal(t, "good items in order", slices.IsSorted(got.Items) && !slices.ContainsFunc(got.Items, isBad), true)
			// Per bad item: a halving search, twice as long if guesses mislead it. Then
			// the writes have to grow large again.
			log := bits.Len(n)
			most := (2*k + 2) * log
			switch name {
			case "right":
				most = 6*k + 2*log
			case "none":
				most = (k + 2) * log
			}
			if writes > most {
				t.Errorf("guess %s, bad items %v: %d writes, want at most %d", name, bad[:min(k, 4)], writes, most)
			}
		}
	}
}

func TestRowsOfFailedWritesAndLostChunksAreUndone(t *testing.T) {
	t.Parallel()
	env := steptest.Env(t)
	env.DB = pgtest.Pool(t)
	if _, err := env.DB.Exec(t.Context(), `CREATE TABLE stored (n bigint)`); err != nil {
		t.Fatal(err)
	}
	insert := func(ctx context.Context, tx pgx.Tx, n int64) error {
		_, err := tx.Exec(ctx, `INSERT INTO stored VALUES ($1)`, n)
		return err
	}
	s := writeNumbers(4, func(ctx context.Context, tx pgx.Tx, items []int64) error {
		for _, n := range items {
			if err := insert(ctx, tx, n); err != nil {
				return err
			}
			if n == 1 || n == 2 {
				return errBad
			}
		}
		return nil
	}).With(step.Options{MaxRejects: 2})
	got := steptest.Run[int64](t, s, step.None{}, steptest.Options{
		Env: env, OwnWriter: true, CrashBeforeCommit: []int{1}, CrashAfterCommit: []int{1},
		Hooks: step.Hooks{OnReject: func(ctx context.Context, _ *step.Env, tx pgx.Tx, record step.Origin, _ error) error {
			return insert(ctx, tx, -record.Position)
		}},
	})
	equal(t, "counters", tally(got), "read 4, written 2, rejected 2, commits 1")
	equal(t, "crashes", got.Crashes, 2)
	var rows []int64
	if err := env.DB.QueryRow(t.Context(), `SELECT array_agg(n ORDER BY n) FROM stored`).Scan(&rows); err != nil {
		t.Fatal(err)
	}
	equal(t, "rows, with the hook's as negatives", fmt.Sprint(rows), "[-3 -2 0 3]")
}
