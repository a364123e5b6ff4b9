package step_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// largestChunk reads twenty items from next with the default options.
func largestChunk[T any](t *testing.T, next func(context.Context) T) (largest int) {
	t.Helper()
	got := steptest.Run[int](t, step.Chunk("large", func(step.None) step.Pipeline {
		return step.Pipe(step.ReaderFunc(func(ctx context.Context, done int) (item T, _ int, _ error) {
			if done == 20 {
				return item, done, step.ErrEnd
			}
			return next(ctx), done + 1, nil
		}), func(context.Context, T) (int, error) { return 0, nil }, step.WriterFunc[int](nil))
	}), step.None{}, steptest.Options{})
	equal(t, "written", got.Counts.Written, 20)
	for _, items := range got.Chunks {
		largest = max(largest, len(items))
	}
	return largest
}

func TestLargeItemsFillAChunkByTheirBytes(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("x", 1<<20)
	type page struct {
		Lines  []string
		Shared *string
	}
	equal(t, "kept bytes", largestChunk(t, func(ctx context.Context) int { return len(step.Keep(ctx, []byte(text))) }), 2)
	equal(t, "bytes", largestChunk(t, func(context.Context) []byte { return []byte(text) }), 2)
	equal(t, "strings", largestChunk(t, func(context.Context) string { return text }), 2)
	equal(t, "structs", largestChunk(t, func(context.Context) *page { return &page{Lines: []string{text}} }), 2)
	equal(t, "maps", largestChunk(t, func(context.Context) map[string]any { return map[string]any{"k": text} }), 2)
	equal(t, "what items share", largestChunk(t, func(context.Context) page { return page{Shared: &text} }), 20)
	equal(t, "nil", largestChunk(t, func(context.Context) *page { return nil }), 20)
}

func readWith[C any](t *testing.T, next func(context.Context, C) (int, C, error)) steptest.Result[int] {
	t.Helper()
	return steptest.Run[int](t, step.Chunk("read", func(step.None) step.Pipeline {
		return step.Pipe(step.ReaderFunc(next), step.Same, step.WriterFunc[int](nil))
	}).With(step.Options{ChunkItems: 1}), step.None{}, steptest.Options{})
}

func TestCheckpointThatKeepsGrowingFailsAtTheCap(t *testing.T) {
	t.Parallel()
	got := readWith(t, func(_ context.Context, seen string) (int, string, error) {
		return 0, seen + strings.Repeat("x", 300<<10), nil
	})
	mentions(t, got.Err, "reader's checkpoint", "1 MiB")
	equal(t, "commits", got.Commits, 3)
}

func TestCheckpointThatJSONWouldLoseIsRefused(t *testing.T) {
	t.Parallel()
	type cursor struct{ page int }
	got := readWith(t, func(_ context.Context, at cursor) (int, cursor, error) { return at.page, at, step.ErrEnd })
	mentions(t, got.Err, "field page is not exported")
}

func TestResultSurvivesRollbacksAndCrashes(t *testing.T) {
	t.Parallel()
	const early = step.Result[int]("early")
	env := steptest.Env(t)
	s := &script{last: 9, opts: step.Options{ChunkItems: 3}, process: once(errPassing, 1)}
	s.run(t, steptest.Options{Env: env, CrashBeforeCommit: []int{3}, Hooks: step.Hooks{
		BeforeStep: func(_ context.Context, env *step.Env) error {
			if env.Attempt > 1 {
				return nil
			}
			return early.Set(env, 7)
		},
	}})
	equal(t, "result", fmt.Sprint(early.Get(t.Context(), env)), "7 <nil>")
	equal(t, "counts", fmt.Sprint(env.Counts(t.Context(), "numbers")), "{10 10 0 0} <nil>")
}

func TestResultsOfPartitionsComeInPlanOrder(t *testing.T) {
	t.Parallel()
	const own = step.Result[int]("own")
	env := steptest.Env(t)
	_, err := own.Get(t.Context(), env)
	mentions(t, err, "set by 0")
	steptest.Run[int64](t, inThree(3, step.Same), step.None{}, steptest.Options{Env: env, Hooks: step.Hooks{
		AfterStep: func(_ context.Context, env *step.Env, _ error) error { return own.Set(env, env.Partition) },
	}})
	equal(t, "all", fmt.Sprint(own.All(t.Context(), env)), "[0 1 2] <nil>")
	_, err = own.Get(t.Context(), env)
	mentions(t, err, "set by 3")
	_, err = step.Result[string]("own").All(t.Context(), env)
	mentions(t, err, `result "own"`, "string")
	mentions(t, step.Result[string]("big").Set(env, strings.Repeat("x", 1<<20)), "result big", "1 MiB")
}

func TestTransactionalTaskletTakesEffectOnce(t *testing.T) {
	t.Parallel()
	const calls = step.Result[int]("calls")
	env, called := steptest.Env(t), 0
	got := steptest.Run[any](t, step.TaskTx("once", func(_ context.Context, env *step.Env, _ pgx.Tx, _ step.None) error {
		called++
		return calls.Set(env, called)
	}), step.None{}, steptest.Options{Env: env, CrashBeforeCommit: []int{1}, CrashAfterCommit: []int{1}})
	equal(t, "outcome", fmt.Sprint(got.Err, got.Crashes, called), "<nil> 2 2")
	equal(t, "result", fmt.Sprint(calls.Get(t.Context(), env)), "2 <nil>")
}

func TestStopCancelsATasklet(t *testing.T) {
	t.Parallel()
	stop, request := context.WithCancel(t.Context())
	defer request()
	got := steptest.Run[any](t, step.Task("wait", func(ctx context.Context, _ *step.Env, _ step.None) error {
		request()
		<-ctx.Done()
		return ctx.Err()
	}), step.None{}, steptest.Options{Stop: stop})
	equal(t, "stopped", errors.Is(got.Err, step.ErrStopped), true)
}

func TestPanicFailsATaskletWithTheStack(t *testing.T) {
	t.Parallel()
	s := step.Task("panic", func(context.Context, *step.Env, step.None) error { panic("oh no") })
	mentions(t, steptest.Run[any](t, s, step.None{}, steptest.Options{}).Err, "oh no", "state_test.go")
}
