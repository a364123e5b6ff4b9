package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// runStep plans a step if it has no plan, and sees its partitions through.
func (r *run) runStep(ctx context.Context, node *flow.Node, in scope) error {
	// Rows that are staged stay, so a chunk step that ran from scratch would double them.
	always := (node.Always || in.always) && (node.Tasklet || !in.staged)
	var start repo.StepStart
	err := r.retry(ctx, func() (err error) {
		if err = r.checkStop(ctx); err == nil {
			start, err = r.owner.BeginStep(ctx, node.Name, always)
		}
		return err
	})
	if err != nil {
		return err
	}
	outcome := start.Outcome
	if !start.Ended {
		outcome = r.complete(ctx, node, in, start.ID)
	}
	if repo.StatusOf(outcome) == repo.Failed {
		return fmt.Errorf("step %s: %w", node.Name, outcome)
	}
	return outcome
}

func (r *run) complete(ctx context.Context, node *flow.Node, in scope, step int64) (outcome error) {
	if step == 0 {
		step, outcome = r.plan(ctx, node, in)
	}
	for {
		if outcome == nil {
			outcome = r.watch(ctx, node, step)
		}
		if ctx.Err() != nil || errors.Is(outcome, flow.ErrClaimLost) {
			return cmp.Or(outcome, context.Cause(ctx)) // the step ends with its execution, or goes on under the next manager
		}
		err := r.retry(ctx, func() error { return r.owner.EndStep(ctx, node.Name, step, outcome) })
		if !errors.Is(err, repo.ErrIncomplete) {
			return cmp.Or(err, outcome)
		}
	}
}

func (r *run) plan(ctx context.Context, node *flow.Node, in scope) (step int64, err error) {
	parts := []flow.Part{{}}
	if node.Plan != nil {
		err = r.consult(ctx, node.Name, func(ctx context.Context, env *flow.Env) (err error) {
			if env.Grid, err = r.grid(ctx, node); err == nil {
				parts, err = node.Plan(ctx, env, r.owner.Execution.Params)
			}
			return err
		})
	}
	if err != nil {
		return 0, err
	}
	err = r.retry(ctx, func() (err error) {
		step, err = r.owner.StorePlan(ctx, node.Name, in.staged, parts)
		return err
	})
	return step, err
}

// perSlot is several partitions, so that a late worker or a long partition evens out.
const perSlot = 4

// grid is how many partitions a step is asked for.
func (r *run) grid(ctx context.Context, node *flow.Node) (int, error) {
	if wanted := r.owner.Execution.Settings.Partitions; wanted > 0 {
		return wanted, nil
	}
	if capacity := r.Dispatcher.Capacity(); capacity > 0 {
		return capacity, nil // each partition costs a start
	}
	if lanes := r.lanes(node); lanes > 0 {
		return gridForLanes(lanes, r.owner.Execution.Inputs), nil
	}
	workers, err := r.crew(ctx)
	slots := 0
	for _, w := range workers {
		slots += w.Slots
	}
	return perSlot * max(slots, 2), err
}

// gridForLanes is one partition for each lane if the shares come out equal, as more would only
// cost their opening. Shares of several files do not: each is off by up to half a file, and what
// they leave over runs alone.
func gridForLanes(lanes int, inputs []flow.Input) int {
	var total, largest int64
	for _, in := range inputs {
		total, largest = total+in.Size, max(largest, in.Size)
	}
	share, leftOver := total/int64(lanes), int64(lanes)*largest/2
	if len(inputs) > 1 && leftOver > share/20 {
		return perSlot * lanes
	}
	return lanes
}

// lanes is how many partitions of an even step this process should run at once. It is 0 for
// any other step, for the workers of a cluster, and for inputs that come over the network.
func (r *run) lanes(node *flow.Node) int {
	if !node.Even || slices.ContainsFunc(r.owner.Execution.Inputs, func(in flow.Input) bool { return !filepath.IsAbs(in.Location) }) {
		return 0
	}
	return r.Lanes
}

// crew returns the live workers that can be sent this run's partitions.
func (r *run) crew(ctx context.Context) ([]repo.Worker, error) {
	workers, err := r.Store.Workers(ctx)
	return slices.DeleteFunc(workers, func(w repo.Worker) bool {
		return w.Slots == 0 || w.Crew != r.Crew || !slices.Contains(w.Jobs, r.queue)
	}), err
}
