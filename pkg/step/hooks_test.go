package step_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// hooksTo returns hooks that all report to note.
func hooksTo(note func(hook string, detail ...any) error) step.Hooks {
	return step.Hooks{
		BeforeStep:   func(context.Context, *step.Env) error { return note("BeforeStep") },
		AfterStep:    func(_ context.Context, _ *step.Env, outcome error) error { return note("AfterStep", outcome) },
		BeforeChunk:  func(context.Context, *step.Env) error { return note("BeforeChunk") },
		AfterChunk:   func(_ context.Context, _ *step.Env, total step.Counts) error { return note("AfterChunk", total.Read) },
		OnChunkError: func(_ context.Context, _ *step.Env, err error) error { return note("OnChunkError", err) },
		OnRetry:      func(_ context.Context, _ *step.Env, retry int, _ error) error { return note("OnRetry", retry) },
		OnReject: func(_ context.Context, _ *step.Env, _ pgx.Tx, record step.Origin, _ error) error {
			return note("OnReject", record.Position)
		},
	}
}

// eventful is a script that calls every hook.
func eventful() *script {
	return &script{first: 1, last: 4, opts: step.Options{ChunkItems: 2, MaxRejects: 5}, process: faults{2: {errBad, -1}, 3: {errPassing, 1}}}
}

func TestHooksAreCalledInOrder(t *testing.T) {
	t.Parallel()
	s := eventful()
	s.run(t, steptest.Options{Hooks: hooksTo(func(hook string, detail ...any) error {
		return s.call("hook "+hook+fmt.Sprint(detail), nil)
	})})
	equal(t, "calls", strings.ReplaceAll(strings.Join(s.called("hook", "write"), " "), "hook ", ""),
		"BeforeStep[] BeforeChunk[] write [1] OnReject[2] AfterChunk[2] BeforeChunk[] OnChunkError[boom] OnRetry[1] "+
			"BeforeChunk[] write [3] AfterChunk[3] BeforeChunk[] write [4] AfterChunk[4] AfterStep[<nil>]")
}

func TestHookErrorFailsTheStepWhateverItsMarks(t *testing.T) {
	t.Parallel()
	own := errors.New("the hook's own")
	for failing, committed := range map[string]int64{
		"BeforeStep": 0, "BeforeChunk": 0, "OnReject": 0, "AfterChunk": 2, "OnChunkError": 2, "OnRetry": 2, "AfterStep": 4,
	} {
		for _, fail := range []func() error{
			func() error { return own },
			func() error { return step.Retry(own) },
			func() error { return step.Reject(own) },
			func() error { panic(own) },
		} {
			var called []string
			got := eventful().run(t, steptest.Options{Hooks: hooksTo(func(hook string, _ ...any) error {
				if called = append(called, hook); hook == failing {
					return fail()
				}
				return nil
			})})
			mentions(t, got.Err, own.Error())
			equal(t, "committed when "+failing+" fails", got.Counts.Read, committed)
			equal(t, "last hook", called[len(called)-1], "AfterStep")
			equal(t, failing+" called again", slices.Contains(called[slices.Index(called, failing)+1:], failing), false)
		}
	}
}

func TestErrorOfOnRetryCannotRejectOrFilterTheItem(t *testing.T) {
	t.Parallel()
	for _, err := range []error{errBad, step.ErrFilter, errPassing} {
		s := &script{opts: step.Options{MaxRejects: 1}, process: once(step.RetryAfter(errBoom, 0), 0)}
		hooks := step.Hooks{OnRetry: func(context.Context, *step.Env, int, error) error { return err }}
		equal(t, "counters", tally(s.run(t, steptest.Options{Hooks: hooks})), "rollbacks 1, failed")
	}
}

func TestAfterStepSeesEveryOutcomeButNoCrash(t *testing.T) {
	t.Parallel()
	stop, request := context.WithCancel(t.Context())
	request()
	var outcomes []string
	s := &script{last: 1, write: once(errBoom, 0)}
	s.run(t, steptest.Options{Stop: stop, Restarts: 2, CrashBeforeCommit: []int{1}, Hooks: step.Hooks{
		AfterStep: func(_ context.Context, _ *step.Env, outcome error) error {
			outcomes = append(outcomes, fmt.Sprint(outcome))
			return nil
		},
	}})
	equal(t, "outcomes", strings.Join(outcomes, " "), "stopped boom <nil>")
}
