package job_test

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

type none = step.None

func idle[P any](name string) step.Step[P] {
	return step.Task(name, func(context.Context, *step.Env, P) error { return nil })
}

func taking[P any]() job.Any { return job.New("j", idle[P]("a")) }

func mentions(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want one that mentions %q", err, want)
	}
}

type readOnly int

func (*readOnly) UnmarshalText([]byte) error { return nil }

type Common struct {
	Site string `json:"site"`
}

func TestMistakesAreFoundWhenTheJobIsDefined(t *testing.T) {
	t.Parallel()
	a, b := idle[none]("a"), idle[none]("b")
	chunk := step.Chunk("c", func(none) step.Pipeline { return step.Pipeline{} })
	decide := func(context.Context, *step.Env, none) (string, error) { return "x", nil }
	branches := map[string]step.Step[none]{"x": a}
	for _, c := range []struct {
		want string
		job  job.Any
	}{
		{`"my job" is not a name`, job.New("my job", a)},
		{`"a.b" is not a name`, job.New("j", idle[none]("a.b"))},
		{`"" is not a name`, job.New("j", idle[none](""))},
		{"has no steps", job.New[none]("j")},
		{"has no steps", job.New("j", a, job.Parallel[none]())},
		{"zero Step", job.New("j", a, step.Step[none]{})},
		{"zero Step", job.New("j", job.Recover(a, step.Step[none]{}))},
		{`two steps are named "a"`, job.New("j", a, job.Parallel(b, job.Seq(a)))},
		{`two steps are named "a"`, job.New("j", job.Switch("a", decide, branches))},
		{"no branches", job.New("j", a, job.Switch("s", decide, nil))},
		{"decider is nil", job.New("j", job.Switch("s", nil, branches))},
		{`step "t": its function is nil`, job.New("j", step.Task[none]("t", nil))},
		{`step "c": its function is nil`, job.New("j", step.Chunk[none]("c", nil))},
		{"not to a flow", job.New("j", job.Seq(a).With(step.Options{Always: true}))},
		{"no option but Always", job.New("j", a.With(step.Options{ChunkItems: 5}))},
		{"may be negative", job.New("j", chunk.With(step.Options{MaxRejects: -1}))},
		{"may be negative", job.New("j", chunk.With(step.Options{Rate: math.Inf(-1)}))},
		{"must be a struct", taking[string]()},
		{"not exported", taking[struct{ day string }]()},
		{"cannot be given as text", taking[struct{ M map[string]int }]()},
		{"needs a MarshalText", taking[struct{ Level readOnly }]()},
		{"can be embedded", taking[struct{ *Common }]()},
		{"can be embedded", taking[struct{ time.Duration }]()},
		{"two fields have this name", taking[struct{ ID, Id int }]()}, //nolint:revive // the mistake under test
		{`not "needed"`, taking[struct {
			N int `param:"needed"`
		}]()},
		{`its default: "ten"`, taking[struct {
			N int `default:"ten"`
		}]()},
		{"must be one of a, b", taking[struct {
			S string `default:"c" oneof:"a,b"`
		}]()},
		{"default would never be used", taking[struct {
			N int `default:"1" param:"required"`
		}]()},
	} {
		mentions(t, c.job.Compile().Problem, c.want)
	}
}

func TestAllMistakesAreReportedTogether(t *testing.T) {
	t.Parallel()
	problem := job.New("j!", idle[int]("a"), idle[int]("a")).Compile().Problem
	for _, want := range []string{"not a name", "must be a struct", "two steps"} {
		mentions(t, problem, want)
	}
}

func TestSoundFlowKeepsItsStepsInOrder(t *testing.T) {
	t.Parallel()
	s := idle[none]
	decide := func(context.Context, *step.Env, none) (string, error) { return "skip", nil }
	plain := job.New("nightly", s("a"), job.Parallel(s("b"), job.OnFailure(s("c"), s("d"))),
		job.Switch("choose", decide, map[string]step.Step[none]{"skip": job.Seq[none](), "load": job.Recover(s("e"), s("f"))}))
	compiled := plain.With(job.Options{NoRestart: true, Timeout: time.Hour}).Compile()
	if got := strings.Join(compiled.Root.Steps(), ""); compiled.Problem != nil || got != "abcdef" {
		t.Errorf("steps %q, problem %v", got, compiled.Problem)
	}
	if !compiled.NoRestart || compiled.Defaults.Timeout != time.Hour || plain.Compile().NoRestart {
		t.Error("With must change the copy, and only the copy")
	}
}

func TestRecoverCannotPublishPartialOutput(t *testing.T) {
	t.Parallel()
	a, b := idle[none]("a"), idle[none]("b")
	chunk := step.Chunk("c", func(none) step.Pipeline { return step.Pipeline{} })
	output := func(context.Context, *step.Env, none) (file.Output, error) { return file.Output{}, nil }
	tables := func(context.Context, *step.Env, none) ([]pg.Table, error) { return nil, nil }
	for _, s := range []step.Step[none]{file.Publish(output, job.Recover(chunk, a)), pg.Replace(tables, job.Recover(job.Seq(b, chunk), a))} {
		mentions(t, job.New("j", s).Compile().Problem, `step "c": Recover would publish a part`)
	}
	for _, s := range []step.Step[none]{job.Recover(file.Publish(output, chunk), a), pg.Replace(tables, job.Recover(a, chunk))} {
		if problem := job.New("j", s).Compile().Problem; problem != nil {
			t.Error(problem)
		}
	}
}
