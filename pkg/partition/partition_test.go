package partition_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

type none = step.None

func parts[A any](all ...A) partition.Partitioner[none, A] {
	return func(context.Context, *step.Env, none) ([]A, error) { return all, nil }
}

func idle[A any]() step.Step[A] {
	return step.Task("idle", func(context.Context, *step.Env, A) error { return nil })
}

func TestEachHandsOutTypedPartsAndARestartRunsOnlyTheRest(t *testing.T) {
	t.Parallel()
	type person struct {
		Name string
		Age  int
	}
	var calls []string
	plan := func(_ context.Context, env *step.Env, site string) ([]person, error) {
		calls = append(calls, fmt.Sprint("plan ", site, " ", env.Grid))
		return []person{{"a", 1}, {"b", 2}, {"c", 3}}, nil
	}
	greet := step.Task("greet", func(_ context.Context, env *step.Env, who person) error {
		if calls = append(calls, fmt.Sprint(env.Partition, who)); who.Name == "b" && env.Attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	})
	got := steptest.Run[any](t, partition.Each(plan, greet), "here", steptest.Options{Restarts: 1})
	if all, want := strings.Join(calls, ", "), "plan here 4, 0 {a 1}, 1 {b 2}, 1 {b 2}, 2 {c 3}"; got.Err != nil || all != want {
		t.Errorf("calls %q, %v; want %q", all, got.Err, want)
	}
	if greet.Node.Plan != nil {
		t.Error("Each changed the step that it was given")
	}
}

func TestPlanOutcomes(t *testing.T) {
	t.Parallel()
	failing := func(context.Context, *step.Env, none) ([]int, error) { return nil, errors.New("no plan") }
	for want, s := range map[string]step.Step[none]{
		"<nil>":          partition.Each(parts[int](), idle[int]()),
		"no plan":        partition.Each(failing, idle[int]()),
		"over the limit": partition.Each(parts(make([]none, partition.Max+1)...), idle[none]()),
		"encode part 1":  partition.Each(parts(1, math.NaN()), idle[float64]()),
	} {
		if got := fmt.Sprint(steptest.Run[any](t, s, none{}, steptest.Options{}).Err); !strings.Contains(got, want) {
			t.Errorf("outcome %q, want %q", got, want)
		}
	}
}

type pages struct{ Count int64 }

func (p *pages) Size() int64 { return p.Count }

func TestPlanRecordsTheSizeOfEachPart(t *testing.T) {
	t.Parallel()
	for _, s := range []step.Step[none]{
		partition.Each(parts(partition.Span{Start: 3, End: 10}), idle[partition.Span]()),
		partition.Each(parts(pages{7}), idle[pages]()),
		partition.Each(parts(&pages{7}), idle[*pages]()),
	} {
		if plan, err := s.Node.Plan(t.Context(), (*flow.Env)(steptest.Env(t)), nil); err != nil || plan[0].Size != 7 {
			t.Errorf("plan %v, %v; want one part of size 7", plan, err)
		}
	}
}

func TestMistakesAreFoundWhenTheJobIsDefined(t *testing.T) {
	t.Parallel()
	type hidden struct{ n int }
	each := partition.Each(parts(none{}), idle[none]())
	for want, s := range map[string]step.Step[none]{
		"not a flow":                 partition.Each(parts(none{}), job.Seq(idle[none]())),
		"or a partitioned step":      partition.Each(parts(none{}), each),
		"zero Step":                  partition.Each(parts(1), step.Step[int]{}),
		"partitioner is nil":         partition.Each[none](nil, idle[int]()),
		"n is not exported":          partition.Each(parts(hidden{n: 1}), idle[hidden]()),
		"a positive number":          partition.AtMost(0, each),
		"a step from partition.Each": partition.AtMost(2, idle[none]()),
	} {
		if got := fmt.Sprint(job.New("j", s).Compile().Problem); !strings.Contains(got, want) {
			t.Errorf("problem %q, want %q", got, want)
		}
	}
	if capped := partition.AtMost(2, each); capped.Node.Problem != nil || capped.Node.AtMost != 2 || each.Node.AtMost != 0 {
		t.Error("AtMost must cap the copy, and only the copy")
	}
}

func TestSpansCoverTheTotalEvenly(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		total, n := random.Int64()>>random.IntN(64), random.IntN(40)-1
		spans, end := partition.Spans(total, n), int64(0)
		for _, span := range spans {
			if over := span.Size() - total/int64(len(spans)); span.Start != end || span.Size() < 1 || over < 0 || over > 1 {
				t.Fatalf("Spans(%d, %d) = %v", total, n, spans)
			}
			end = span.End
		}
		if end != total || int64(len(spans)) != min(total, int64(max(n, 1))) {
			t.Fatalf("Spans(%d, %d) = %v", total, n, spans)
		}
	}
}

func TestForBytesSuitsTheSizeUnlessTheRunAsks(t *testing.T) {
	t.Parallel()
	env := steptest.Env(t)
	for size, want := range map[int64]int{0: 1, 2 << 20: 2, 100 << 20: 4, 330 << 20: 4, 450 << 20: 8, 1 << 30: 16, math.MaxInt64: partition.Max} {
		if got := partition.ForBytes(env, size); got != want {
			t.Errorf("ForBytes(%d) = %d, want %d", size, got, want)
		}
	}
	env.Grid, env.Engine.Settings.Partitions = 9, 9
	if got := partition.ForBytes(env, 10); got != 9 {
		t.Errorf("ForBytes = %d, want the 9 that were asked for", got)
	}
}

func ExampleSpans() {
	fmt.Println(partition.Spans(10, 3))
	// Output: [{0 3} {3 6} {6 10}]
}

func ExampleEach() {
	type Params struct{ Accounts int64 }
	split := func(_ context.Context, env *step.Env, p Params) ([]partition.Span, error) {
		return partition.Spans(p.Accounts, env.Grid), nil
	}
	bill := step.Task("bill", func(ctx context.Context, env *step.Env, accounts partition.Span) error {
		env.Log.InfoContext(ctx, "billing", "from", accounts.Start, "before", accounts.End)
		return nil
	})

	billing := job.New("billing", partition.AtMost(2, partition.Each(split, bill)))
	fmt.Println(billing.Compile().Root.Steps())
	// Output: [bill]
}
