package jobfile

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// tuning is a step's own defaults for the flags of a run.
type tuning struct {
	Partitions  int  `json:"partitions,omitempty"   yaml:"partitions"`
	ChunkSize   int  `json:"chunk_size,omitempty"   yaml:"chunk_size"`
	MaxRejects  *int `json:"max_rejects,omitempty"  yaml:"max_rejects"`
	AllowShrink bool `json:"allow_shrink,omitempty" yaml:"allow_shrink"`
}

// apply fills in the settings that no flag has given, until restore is called.
func (t tuning) apply(env *flow.Env) (restore func()) {
	s := &env.Engine.Settings
	before := *s
	*s = flow.Amend(flow.Settings{Partitions: t.Partitions, ChunkItems: t.ChunkSize, MaxRejects: t.MaxRejects, AllowShrink: t.AllowShrink}, before)
	return func() { *s = before }
}

// adapt makes every part of a load or an export see its tuning. If the step is late, what it
// needs may be made by those before it, so it is admitted only when its turn comes.
func (s stepDefinition) adapt(compiled step.Step[params], late bool) step.Step[params] {
	compiled.Node = s.adaptNode(*compiled.Node, late)
	return compiled
}

func (s stepDefinition) adaptNode(node flow.Node, late bool) *flow.Node {
	if plan := node.Plan; plan != nil {
		node.Even = s.Load != nil
		node.Plan = func(ctx context.Context, env *flow.Env, params flow.JSON) ([]flow.Part, error) {
			s.apply(env)
			env.Grid = cmp.Or(env.Engine.Settings.Partitions, env.Grid)
			return plan(ctx, env, params)
		}
	}
	if run := node.Run; run != nil {
		node.Run = func(ctx context.Context, task *flow.Task) error {
			s.apply(task.Env)
			return run(ctx, task)
		}
	}
	if node.Output != nil {
		node.Output = adapted{node.Output, s, late}
	}
	children := node.Children
	node.Children = nil
	for _, child := range children {
		node.Children = append(node.Children, s.adaptNode(*child, late))
	}
	return &node
}

type adapted struct {
	flow.Output
	step stepDefinition
	late bool
}

func (a adapted) Admit(ctx context.Context, env *flow.Env, params flow.JSON) error {
	if a.late {
		return nil
	}
	defer a.step.apply(env)() // every step is admitted with the same env
	return a.Output.Admit(ctx, env, params)
}

func (a adapted) Stage(ctx context.Context, env *flow.Env, tx pgx.Tx, params flow.JSON) ([]flow.Stage, error) {
	a.step.apply(env)
	if a.late {
		if err := a.Output.Admit(ctx, env, params); err != nil {
			return nil, err
		}
	}
	stages, err := a.Output.Stage(ctx, env, tx, params)
	if err == nil && len(stages) == 0 {
		err = env.Engine.SetNote(ctx, tx, visibleNote(a.step.Name), "yes")
	}
	return stages, err
}

// visibleNote is set once what a step writes is no longer private to its run.
func visibleNote(step string) string { return step + "/visible" }

func (a adapted) Publish(ctx context.Context, env *flow.Env, tx pgx.Tx, params flow.JSON, stages []flow.Stage) error {
	a.step.apply(env)
	if err := env.Engine.SetNote(ctx, tx, visibleNote(a.step.Name), "yes"); err != nil {
		return err
	}
	return a.Output.Publish(ctx, env, tx, params, stages)
}
