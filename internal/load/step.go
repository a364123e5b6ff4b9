package load

import (
	"context"
	"math"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// loader is one load of a job.
type loader struct {
	Spec
	name   string
	inputs func(flow.JSON) (Inputs, error)

	surveyed lastSurvey
}

// Inputs says which of a run's inputs are those of one load.
type Inputs struct{ First, Count int }

func (in Inputs) of(env *step.Env) []flow.Input { return env.Engine.Inputs[in.First:][:in.Count] }

// Step loads the files that inputs picks, given the job's parameters. For a table
// that is missing, a scan and the table's definition come first.
func Step[P any](name string, spec Spec, inputs func(P) Inputs) step.Step[P] {
	l := &loader{Spec: spec, name: name, inputs: func(raw flow.JSON) (Inputs, error) {
		params, err := flow.Decode[P](raw)
		if err != nil {
			return Inputs{}, err
		}
		return inputs(params), nil
	}}
	options := step.Options{ChunkItems: 120_000, StretchBytes: 6 << 20}
	if spec.DryRun {
		options.MaxRejects = math.MaxInt
	}
	scan := partition.Each(func(ctx context.Context, env *step.Env, p P) ([]part, error) { return l.planScan(ctx, env, inputs(p)) },
		step.Chunk("scan", l.scan).With(step.Options{ChunkItems: 100_000, ChunkBytes: 8 << 20}))
	define := partition.Each(func(ctx context.Context, env *step.Env, p P) ([]string, error) {
		return l.planDefinition(ctx, env, inputs(p))
	}, step.TaskTx("define", runDefinition))
	write := partition.Each(func(ctx context.Context, env *step.Env, p P) ([]part, error) { return l.planLoad(ctx, env, inputs(p)) },
		step.Chunk(name, l.pipeline).With(options))
	creation := job.Seq(step.Step[P]{Ref: flow.Assist(name, scan.Ref)}, step.Step[P]{Ref: flow.Assist(name, define.Ref)})
	creation.Node.Needed = l.creates
	steps := job.Seq(creation, write)
	return step.Step[P]{Ref: flow.Ref{Node: &flow.Node{Kind: flow.Staged, Output: l, Problem: spec.Check(), Children: []*flow.Node{steps.Node}}}}
}

// creates reports whether the table was missing when it was staged.
func (l *loader) creates(ctx context.Context, env *flow.Env) (bool, error) {
	if len(env.Engine.Stages) == 0 {
		return false, nil
	}
	name, err := resolve(ctx, env.DB, l.Table)
	if err != nil {
		return false, err
	}
	stage, err := stagingOf((*step.Env)(env), name.sql)
	return stage.Method == create, err
}

func (l *loader) planLoad(ctx context.Context, env *step.Env, inputs Inputs) ([]part, error) {
	name, err := resolve(ctx, env.DB, l.Table)
	if err != nil {
		return nil, err
	}
	t, err := destination(ctx, env, name.sql)
	if err != nil {
		return nil, err
	}
	sources, err := l.survey(ctx, env, inputs)
	if err != nil {
		return nil, err
	}
	if len(t.columns) > 0 {
		if err := l.fit(t, sources); err != nil {
			return nil, err
		}
	}
	if err := l.announce(ctx, env, t, sources); err != nil {
		return nil, err
	}
	if err := l.storeLayouts(ctx, env, inputs.First, sources); err != nil {
		return nil, err
	}
	parts, err := l.split(ctx, env, name.sql, inputs.First, sources)
	if err != nil || len(parts) < 2 || t.stage.location != "" {
		return parts, err
	}
	// A row may refer to one before it, which a partition beside its own would not have committed yet.
	if inOrder, err := refersToItself(ctx, env.DB, name.sql); err != nil || !inOrder {
		return parts, err
	}
	env.Log.InfoContext(ctx, name.sql+" has a foreign key to itself, so one partition loads it, in order; --atomic loads in parallel")
	whole := part{Table: name.sql, First: inputs.First}
	for i := range sources {
		whole.add(&sources[i])
	}
	return []part{whole}, nil
}

// refersToItself reports whether a foreign key has both ends in a table, or in its tree of partitions.
func refersToItself(ctx context.Context, db querier, table string) (bool, error) {
	return value[bool](ctx, db, `
		SELECT EXISTS (SELECT FROM pg_constraint, coalesce(pg_partition_root($1::text::regclass), $1::text::regclass) AS root
			WHERE contype = 'f' AND root IN (conrelid, pg_partition_root(conrelid)) AND root IN (confrelid, pg_partition_root(confrelid)))`, table)
}

func (l *loader) pipeline(p part) step.Pipeline {
	w := &writer{loader: l, tableName: p.Table}
	records := p.reader()
	return step.PipeBundles(records, w.prepare, w.preparer.bundler(records), w)
}
