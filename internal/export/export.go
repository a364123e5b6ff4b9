package export

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Step returns the step that exports as spec says. A job made of it is repeatable.
func Step[P any](name string, spec Spec) step.Step[P] {
	e := export{name: name, Spec: spec}
	rows := step.Chunk(name, func(p part) step.Pipeline {
		r := &reader{export: e, part: p}
		return step.PipeBundles(r, step.Same, r.bundle, file.RollingBundles(r.encode))
	}).With(step.Options{ChunkItems: 32_000, ChunkBytes: 4 << 20})
	plan := func(ctx context.Context, env *step.Env, _ P) ([]part, error) { return e.plan(ctx, env) }
	files := func(_ context.Context, env *step.Env, _ P) (file.Output, error) { return e.files(env) }

	s := file.Publish(files, partition.Each(plan, rows))
	s.Node.Output = output{publication: s.Node.Output.(publication), export: e} //nolint:errcheck // Publish makes no other kind
	s.Node.Problem = errors.Join(s.Node.Problem, spec.Check())
	return s
}

// export is a Spec with the name of its step.
type export struct {
	Spec
	name string
}

func (e export) files(env *step.Env) (file.Output, error) {
	o := file.Output{Path: e.Out, ItemLimit: e.ItemsPerFile, Manifest: true, Overwrite: e.Overwrite, EvenIfEmpty: true}
	at, err := e.moment(env.Engine.Stages)
	if errors.Is(err, errUnstaged) {
		return o, nil // enough to reserve the names
	}
	o.Header = newEncoder(e.Spec, at.Source.Columns).header
	// Rows in no fixed order may come in another next time, so there is no going on from the middle.
	o.Unsaved = !at.Source.ordered()
	return o, err
}

// stageMoment is the kind of the stage whose mark is a moment, as JSON.
const stageMoment flow.StageKind = "moment"

var errUnstaged = errors.New("the export has taken no snapshot")

func (e export) moment(stages []flow.Stage) (moment, error) {
	stage, ok := (&flow.Engine{Stages: stages}).Staged(stageMoment, e.name)
	if !ok {
		return moment{}, errUnstaged
	}
	return flow.Decode[moment](flow.JSON(stage.Mark))
}

// planned is set by every partition, to the number of partitions that there are.
func (e export) planned() step.Result[int] {
	return step.Result[int]("windrow parts of " + e.name)
}

// publication is what file.Publish stages.
type publication interface {
	flow.Output
	// GiveUp ends any work in stages that are about to be removed.
	GiveUp(stages []flow.Stage)
}

// output adds the snapshot to a publication.
type output struct {
	publication
	export export
}

func (o output) Admit(ctx context.Context, env *flow.Env, params flow.JSON) error {
	if err := o.publication.Admit(ctx, env, params); err != nil {
		return err
	}
	if _, err := o.export.describeNow(ctx, env); !flow.IsOutage(err) {
		return err
	}
	return nil
}

func (o output) Stage(ctx context.Context, env *flow.Env, tx pgx.Tx, params flow.JSON) ([]flow.Stage, error) {
	at, err := o.export.hold(ctx, env)
	if err != nil {
		return nil, err
	}
	mark, err := json.Marshal(at)
	if err != nil {
		return nil, err
	}
	stage := flow.Stage{Kind: stageMoment, Names: []string{o.export.name}, Mark: string(mark)}
	env.Engine.Stages = []flow.Stage{stage} // for files, in place of any that were lost
	stages, err := o.publication.Stage(ctx, env, tx, params)
	return append(stages, stage), err
}

func (o output) Intact(ctx context.Context, env *flow.Env, tx pgx.Tx, stages []flow.Stage) (bool, error) {
	if intact, err := o.publication.Intact(ctx, env, tx, stages); !intact || err != nil {
		return false, err
	}
	readable, err := o.readable(ctx, env, tx, stages)
	if !readable && err == nil {
		o.GiveUp(stages)
	}
	return readable, err
}

// readable reports whether the rows that are left, if any, can be read as of the staged moment.
func (o output) readable(ctx context.Context, env *flow.Env, tx pgx.Tx, stages []flow.Stage) (bool, error) {
	done, err := o.export.planned().All(ctx, (*step.Env)(env))
	if err != nil || slices.Contains(done, len(done)) {
		return err == nil, err
	}
	at, err := o.export.moment(stages)
	if err != nil {
		return false, err
	}
	if held, err := at.held(ctx, tx); held || err != nil || !o.export.Unchanging {
		return held, err
	}
	now, err := o.export.describeNow(ctx, env)
	return now.equal(at.Source), err
}
