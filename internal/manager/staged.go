package manager

import (
	"cmp"
	"context"
	"errors"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/source"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// runStaged stages a node's output, runs its steps, and publishes what they wrote.
// If that fails because the staging areas were lost meanwhile, it starts over.
func (r *run) runStaged(ctx context.Context, node *flow.Node, in scope) error {
	const maxFreshStarts = 3
	key := place(node)
	defer r.Sweep(ctx)
	ctx, release := context.WithCancel(ctx)
	defer release()
	var outcome error
	for attempt := 0; ; attempt++ {
		kept := false
		published, err := r.withOutput(ctx, key, func(env *flow.Env, tx repo.Tx, stages []flow.Stage, found bool) (err error) {
			if kept = found; found {
				kept, err = node.Output.Intact(ctx, env, tx, stages)
			}
			if err == nil && !kept {
				stages, err = r.stage(ctx, env, tx, node, key, stages, found)
			}
			in.staged = in.staged || len(stages) > 0
			return err
		})
		if published || err != nil || kept && outcome != nil {
			return worst(outcome, err)
		}
		outcome = r.fill(ctx, node, in, key)
		if !handled(ctx, outcome) || attempt == maxFreshStarts {
			return outcome
		}
	}
}

func (r *run) fill(ctx context.Context, node *flow.Node, in scope, key string) error {
	if outcome := r.walk(ctx, node.Children[0], in); outcome != nil {
		return outcome
	}
	if err := r.checkInputs(ctx, source.CheckVersion); errors.Is(err, source.ErrChanged) {
		return err // such as a download that was still going on
	}
	_, err := r.withOutput(ctx, key, func(env *flow.Env, tx repo.Tx, stages []flow.Stage, _ bool) error {
		return r.publish(ctx, env, tx, node, key, stages)
	})
	return err
}

func publishedNote(key string) string { return "published:" + key }

// withOutput calls fn in a fenced transaction, unless the flow is published.
func (r *run) withOutput(ctx context.Context, key string, fn func(env *flow.Env, tx repo.Tx, stages []flow.Stage, found bool) error) (published bool, err error) {
	err = r.call(ctx, "", func(env *flow.Env) error {
		note, err := r.owner.Note(ctx, publishedNote(key))
		if published = note != ""; published || err != nil {
			return err
		}
		if err := r.checkStop(ctx); err != nil {
			return err
		}
		leave, ok := r.admitOutput(ctx)
		if !ok {
			return flow.Mark(errors.New("other runs of this manager are publishing"), flow.ErrOutage)
		}
		defer leave()
		return r.owner.Fenced(ctx, func(tx repo.Tx) error {
			stages, found, err := r.owner.Staging(ctx, tx, key)
			if err != nil {
				return err
			}
			return fn(env, tx, stages, found)
		})
	})
	return published, err
}

// stage makes new staging areas, in place of any that were found to be lost.
func (r *run) stage(ctx context.Context, env *flow.Env, tx repo.Tx, node *flow.Node, key string, stages []flow.Stage, found bool) ([]flow.Stage, error) {
	if found {
		r.log.WarnContext(ctx, "what this run had staged is lost; starting it over")
		if err := r.owner.StartOver(ctx, tx, key, stages, node.Steps()); err != nil {
			return nil, err
		}
	}
	stages, err := node.Output.Stage(ctx, env, tx, r.owner.Execution.Params)
	if err != nil {
		return nil, err
	}
	return stages, r.owner.StoreStaging(ctx, tx, key, stages)
}

func (r *run) publish(ctx context.Context, env *flow.Env, tx repo.Tx, node *flow.Node, key string, stages []flow.Stage) error {
	// First, so that a publication whose commit is still under way is waited for, and not repeated.
	if fresh, err := r.owner.AddNote(ctx, tx, publishedNote(key), "yes"); !fresh || err != nil {
		return err
	}
	params := r.owner.Execution.Params
	intact, err := node.Output.Intact(ctx, env, tx, stages)
	if err != nil {
		return err
	}
	if !intact {
		return flow.Hint(errors.New("what this run had staged is lost, so nothing was published"), "run the same command to start it over")
	}
	targets, err := node.Output.Targets(ctx, env, params)
	if err != nil {
		return err
	}
	if err := node.Output.Publish(ctx, env, tx, params, stages); err != nil {
		return err
	}
	return r.owner.Spend(ctx, tx, key, stages, targets)
}

// checkInputs returns an error if the manager can no longer read the run's inputs as they were.
func (r *run) checkInputs(ctx context.Context, check func(context.Context, flow.Source, flow.Input) error) error {
	inputs := r.owner.Execution.Inputs
	unreadable := make([]error, len(inputs))
	changed := flow.ForEach(len(inputs), func(i int) error {
		if unreadable[i] = check(ctx, r.Source, inputs[i]); errors.Is(unreadable[i], source.ErrChanged) {
			return unreadable[i]
		}
		return nil
	})
	return cmp.Or(changed, cmp.Or(unreadable...))
}
