package jobfile

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/export"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/load"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Compile makes the job of a stored definition. It suits flow.Catalog.
func Compile(stored string) (*flow.Job, error) {
	d, err := flow.Decode[definition](flow.JSON(stored))
	if err != nil {
		return nil, flow.Hint(fmt.Errorf("read the run's definition: %w", err), "use the version of Windrow that began the run")
	}
	var c compiler
	compiled := job.New(d.Job, c.sequence(d.Steps, false)...).
		With(job.Options{Repeatable: d.Repeatable, Hooks: step.Hooks{BeforeJob: d.begin}}).Compile()
	compiled.Definition, compiled.Bind, compiled.Parse, compiled.Undo = stored, c.bind, keepParams, d.undo
	if compiled.Revision, err = d.revision(); err != nil {
		return nil, err
	}
	return compiled, compiled.Problem
}

// compiler lists the load steps as it meets them.
type compiler struct{ loads []load.Describer }

// sequence compiles steps that run in order. late says that others have run before them.
func (c *compiler) sequence(steps []stepDefinition, late bool) []step.Step[params] {
	compiled := make([]step.Step[params], len(steps))
	for i, s := range steps {
		compiled[i] = c.step(s, late || i > 0)
	}
	return compiled
}

func (c *compiler) step(s stepDefinition, late bool) step.Step[params] {
	switch {
	case s.Steps != nil:
		return job.Seq(c.sequence(s.Steps, late)...)
	case s.Parallel != nil:
		branches := make([]step.Step[params], len(s.Parallel))
		for i, branch := range s.Parallel {
			branches[i] = c.step(branch, late)
		}
		return job.Parallel(branches...)
	case s.Load != nil:
		n := len(c.loads)
		compiled := load.Step(s.Name, *s.Load, func(p params) load.Inputs { return p.share(n) })
		c.loads = append(c.loads, compiled.Node.Output.(load.Describer)) //nolint:errcheck,forcetypeassert // that of every load is
		return s.adapt(compiled, late)
	case s.Export != nil:
		return s.adapt(export.Step[params](s.Name, *s.Export), late)
	default:
		return sqlStep(s.Name, s.SQL)
	}
}

// loadsNote holds the digest of an instance's load steps, as far as undo relies on them.
const loadsNote = "load steps"

func (d definition) loads() string {
	var words []string
	for s := range leaves(d.Steps) {
		if s.Load != nil {
			words = append(words, s.Name, s.Load.Table, fmt.Sprint(s.Load.Repeatable()))
		}
	}
	return digest(words)
}

func (d definition) begin(ctx context.Context, env *step.Env) error {
	for s := range leaves(d.Steps) {
		if s.SQL != nil {
			if err := checkUnedited(ctx, env, s); err != nil {
				return err
			}
		}
	}
	return env.Engine.StoreNote(ctx, loadsNote, d.loads())
}

// undo takes back all that an unfinished instance loaded, or nothing. That instance may
// have had another definition, so what it did is read from its notes.
func (d definition) undo(ctx context.Context, env *flow.Env, tx pgx.Tx) (bool, error) {
	if changed, err := env.Engine.Note(ctx, changedNote); changed != "" || err != nil {
		return false, err
	}
	if loads, err := env.Engine.Note(ctx, loadsNote); loads != d.loads() || err != nil {
		return false, err
	}
	attempt, err := tx.Begin(ctx)
	if err != nil {
		return false, err
	}
	for s := range leaves(d.Steps) {
		if s.Load == nil || s.Load.Repeatable() {
			continue
		}
		undone, err := undoLoad(ctx, env, attempt, s)
		if err != nil {
			return false, err
		}
		if !undone {
			return false, attempt.Rollback(ctx)
		}
	}
	return true, attempt.Commit(ctx)
}

// undoLoad has nothing to do for a load whose rows never reached its table.
func undoLoad(ctx context.Context, env *flow.Env, tx pgx.Tx, s stepDefinition) (bool, error) {
	counts, err := env.Engine.Counts(ctx, s.Name)
	if err != nil || counts.Written == 0 {
		return err == nil, err
	}
	if visible, err := env.Engine.Note(ctx, visibleNote(s.Name)); err != nil || visible == "" {
		return err == nil, err
	}
	return load.Undo(s.Name)(ctx, env, tx)
}
