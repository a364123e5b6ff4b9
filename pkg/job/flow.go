package job

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Seq runs steps in order, and stops at the first that fails or is stopped. With
// no steps it does nothing, which suits an empty branch.
func Seq[P any](steps ...step.Step[P]) step.Step[P] { return group(flow.Seq, steps...) }

// Parallel runs steps together and waits for all. One failing does not cancel the
// others; the result is the worst of theirs.
func Parallel[P any](steps ...step.Step[P]) step.Step[P] { return group(flow.Parallel, steps...) }

// OnFailure runs handler if s fails. The job still fails, and can be restarted.
func OnFailure[P any](s, handler step.Step[P]) step.Step[P] { return group(flow.OnFailure, s, handler) }

// Recover runs handler if s fails, and the job goes on. s stays failed, and a
// restart passes over it. Inside file.Publish or pg.Replace, s may hold no chunk
// step and no partitioned step, as a part of its output would be published.
func Recover[P any](s, handler step.Step[P]) step.Step[P] { return group(flow.Recover, s, handler) }

// Switch runs the branch that decide names. decide runs on the manager, and its
// answer is stored under name, so that a restart takes the same branch. An error,
// or an answer that has no branch, fails the job.
func Switch[P any, K ~string](name string, decide func(context.Context, *step.Env, P) (K, error), branches map[K]step.Step[P]) step.Step[P] {
	var labels []string
	var steps []step.Step[P]
	for _, label := range slices.Sorted(maps.Keys(branches)) {
		labels, steps = append(labels, string(label)), append(steps, branches[label])
	}
	s := group(flow.Switch, steps...)
	s.Node.Name, s.Node.Labels = name, labels
	if decide == nil {
		s.Node.Problem = errors.New("its decider is nil")
	} else if len(branches) == 0 {
		s.Node.Problem = errors.New("it has no branches")
	}
	s.Node.Decide = flow.Typed(func(ctx context.Context, env *flow.Env, params P) (string, error) {
		label, err := decide(ctx, (*step.Env)(env), params)
		return string(label), err
	})
	return s
}

func group[P any](kind flow.Kind, steps ...step.Step[P]) step.Step[P] {
	node := &flow.Node{Kind: kind}
	for _, s := range steps {
		if s.Node == nil {
			node.Problem = errors.New("a step is the zero Step")
		}
		node.Children = append(node.Children, s.Node)
	}
	return step.Step[P]{Ref: flow.Ref{Node: node}}
}
