package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// scope is what a node inherits from those above it.
type scope struct {
	staged bool // it writes to staging areas
	always bool // it is part of a failure handler, which runs for every failure
}

// walk runs a node. It returns nil, flow.ErrStopped or the failure.
func (r *run) walk(ctx context.Context, node *flow.Node, in scope) error {
	switch node.Kind {
	case flow.Work:
		return r.runStep(ctx, node, in)
	case flow.Parallel:
		outcomes := make([]error, len(node.Children))
		var all sync.WaitGroup
		for i, child := range node.Children {
			all.Go(func() { outcomes[i] = r.walk(ctx, child, in) })
		}
		all.Wait()
		return worst(outcomes...)
	case flow.Switch:
		return r.runSwitch(ctx, node, in)
	case flow.OnFailure:
		outcome := r.walk(ctx, node.Children[0], in)
		if !handled(ctx, outcome) {
			return outcome
		}
		in.always = true
		return worst(outcome, r.walk(ctx, node.Children[1], in))
	case flow.Recover:
		return r.runRecover(ctx, node, in)
	case flow.Staged:
		return r.runStaged(ctx, node, in)
	default:
		return r.runSeq(ctx, node, in)
	}
}

func (r *run) runSeq(ctx context.Context, node *flow.Node, in scope) error {
	if node.Needed != nil {
		var needed bool
		err := r.call(ctx, "", func(env *flow.Env) (err error) {
			needed, err = node.Needed(ctx, env)
			return err
		})
		if err != nil || !needed {
			return err
		}
	}
	for _, child := range node.Children {
		if outcome := r.walk(ctx, child, in); outcome != nil {
			return outcome
		}
	}
	return nil
}

// worst ranks failures above a stop, and a stop above success.
func worst(outcomes ...error) error {
	var stopped error
	var failures []error
	for _, outcome := range outcomes {
		if errors.Is(outcome, flow.ErrStopped) {
			stopped = outcome
		} else if outcome != nil {
			failures = append(failures, outcome)
		}
	}
	if failures == nil {
		return stopped
	}
	return errors.Join(failures...)
}

// handled reports whether outcome is a failure for the flow's handlers to deal with.
func handled(ctx context.Context, outcome error) bool {
	return repo.StatusOf(outcome) == repo.Failed && ctx.Err() == nil && !errors.Is(outcome, flow.ErrClaimLost)
}

func (r *run) runSwitch(ctx context.Context, node *flow.Node, in scope) error {
	const answered = "=" // sets an empty answer apart from none
	key := "branch:" + node.Name
	note, err := r.note(ctx, key)
	if err == nil && note == "" {
		err = r.consult(ctx, node.Name, func(ctx context.Context, env *flow.Env) error {
			if err := r.checkStop(ctx); err != nil {
				return err
			}
			answer, err := node.Decide(ctx, env, r.owner.Execution.Params)
			note = answered + answer
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("decide %s: %w", node.Name, err)
	}
	branch := slices.Index(node.Labels, note[len(answered):])
	if branch < 0 {
		return fmt.Errorf("decide %s: the answer %q is none of the branches %q", node.Name, note[len(answered):], node.Labels)
	}
	if err := r.setNote(ctx, key, note); err != nil {
		return err
	}
	return r.walk(ctx, node.Children[branch], in)
}

func (r *run) runRecover(ctx context.Context, node *flow.Node, in scope) error {
	key := "recovered:" + place(node)
	recovered, err := r.note(ctx, key)
	if err != nil {
		return err
	}
	if recovered == "" {
		outcome := r.walk(ctx, node.Children[0], in)
		if !handled(ctx, outcome) {
			return outcome
		}
		r.log.WarnContext(ctx, "recovering from a failure", "error", outcome)
		if err := r.setNote(ctx, key, "yes"); err != nil {
			return err
		}
	}
	return r.walk(ctx, node.Children[1], in)
}

// place names a node that has no name: by its first step, and by how many nodes
// of its kind begin with that step too.
func place(node *flow.Node) string {
	first, nested := node.Steps()[0], 0
	for inner := range node.All() {
		if inner.Kind == node.Kind && inner.Steps()[0] == first {
			nested++
		}
	}
	return fmt.Sprintf("%s:%d", first, nested)
}

func (r *run) note(ctx context.Context, key string) (value string, err error) {
	err = r.retry(ctx, func() (err error) {
		value, err = r.owner.Note(ctx, key)
		return err
	})
	return value, err
}

func (r *run) setNote(ctx context.Context, key, value string) error {
	return r.retry(ctx, func() error {
		return r.owner.Fenced(ctx, func(tx repo.Tx) error { return r.owner.SetNote(ctx, tx, key, value) })
	})
}

// checkStop returns flow.ErrStopped once a stop has been requested.
func (r *run) checkStop(ctx context.Context) error {
	stopping, err := r.owner.Stopping(ctx)
	if stopping {
		return flow.ErrStopped
	}
	return err
}
