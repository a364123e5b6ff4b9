// Package partition spreads a step over workers.
package partition

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Max is the most partitions that one step may have.
const Max = 1_000_000

// Partitioner divides a P into parts; env.Grid says how many are wanted. It runs
// on the manager. Each part travels as JSON, so it should name the data (a path,
// a key range) and not contain it.
type Partitioner[P, A any] func(ctx context.Context, env *step.Env, arg P) ([]A, error)

// Sized is implemented by parts that know how much work they are, in the unit in
// which their reader reports progress. Other parts count as all or nothing.
type Sized interface{ Size() int64 }

// Each runs s once per part, on any worker. The plan is stored before the first
// part starts; a restart reuses it and reruns only the unfinished parts. Once a
// part has failed no other starts, and running chunk steps stop at their next commit.
func Each[P, A any](plan Partitioner[P, A], s step.Step[A]) step.Step[P] {
	return derive[P](s, func(node *flow.Node) error {
		if node.Kind != flow.Work || node.Plan != nil {
			return errors.New("partition.Each takes one chunk step or tasklet, not a flow or a partitioned step")
		}
		if plan == nil {
			return errors.New("its partitioner is nil")
		}
		node.Plan = flow.Typed(func(ctx context.Context, env *flow.Env, arg P) ([]flow.Part, error) {
			args, err := plan(ctx, (*step.Env)(env), arg)
			if err != nil {
				return nil, err
			}
			return encode(args)
		})
		return nil
	})
}

// AtMost limits how many parts of s run at once, across all workers.
func AtMost[P any](n int, s step.Step[P]) step.Step[P] {
	return derive[P](s, func(node *flow.Node) error {
		if node.Plan == nil || n < 1 {
			return errors.New("partition.AtMost takes a positive number and a step from partition.Each")
		}
		node.AtMost = n
		return nil
	})
}

// derive returns a changed copy of s. A mistake is reported when the job is checked.
func derive[P, A any](s step.Step[A], change func(*flow.Node) error) step.Step[P] {
	if s.Node == nil {
		return step.Step[P]{}
	}
	node := *s.Node
	node.Problem = errors.Join(node.Problem, change(&node))
	return step.Step[P]{Ref: flow.Ref{Node: &node}}
}

func encode[A any](args []A) ([]flow.Part, error) {
	if len(args) > Max {
		return nil, fmt.Errorf("the plan has %d partitions, over the limit of %d", len(args), Max)
	}
	parts := make([]flow.Part, len(args))
	for i, arg := range args {
		raw, err := json.Marshal(&arg) // by pointer, as its methods may need one
		if err != nil {
			return nil, fmt.Errorf("encode part %d: %w", i, err)
		}
		parts[i].Arg = raw
		if sized, ok := any(arg).(Sized); ok {
			parts[i].Size = sized.Size()
		} else if sized, ok := any(&arg).(Sized); ok {
			parts[i].Size = sized.Size()
		}
	}
	return parts, nil
}
