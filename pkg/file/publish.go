package file

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Publish runs steps, and then makes files of all that their [Rolling] writers
// were given, in the order of the steps and of their plans. No file shows before
// it is whole, none shows if a step fails, and by default none is made without an
// item to hold. A run that crashed and resumed leaves the same bytes as any other.
//
// Items wait uncompressed in a hidden folder beside the files, so the disk
// needs room for them twice.
//
// output runs on the manager, several times in a run, and must describe the same files each time.
func Publish[P any](output func(ctx context.Context, env *step.Env, params P) (Output, error), steps ...step.Step[P]) step.Step[P] {
	body := holdable(job.Seq(steps...).Node)
	node := &flow.Node{Kind: flow.Staged, Children: []*flow.Node{body}}
	for inner := range body.All() {
		if _, nested := inner.Output.(publication); nested {
			node.Problem = errors.New("one file.Publish is inside another; put them in a sequence or in parallel")
		}
	}
	node.Output = publication{steps: body.Steps(), output: flow.Typed(func(ctx context.Context, env *flow.Env, params P) (Output, error) {
		o, err := output(ctx, (*step.Env)(env), params)
		if err != nil {
			return o, err
		}
		return o.settled()
	})}
	return step.Step[P]{Ref: flow.Ref{Node: node}}
}

// publication is the flow.Output of Publish.
type publication struct {
	output func(context.Context, *flow.Env, flow.JSON) (Output, error)
	steps  []string
}

func (p publication) Targets(ctx context.Context, env *flow.Env, params flow.JSON) ([]string, error) {
	o, err := p.output(ctx, env, params)
	return []string{flow.FileTarget + o.Path}, err
}

func (p publication) Admit(ctx context.Context, env *flow.Env, params flow.JSON) error {
	o, err := p.output(ctx, env, params)
	if err != nil {
		return err
	}
	names, err := o.existing(0)
	if err != nil {
		return err
	}
	return o.refusal(names)
}

func (p publication) Stage(ctx context.Context, env *flow.Env, _ pgx.Tx, params flow.JSON) ([]flow.Stage, error) {
	o, err := p.output(ctx, env, params)
	if err != nil {
		return nil, err
	}
	// Beside the files, so that a rename publishes them.
	name := fmt.Sprintf(".windrow-%s-%08x", env.Engine.Stamp, crc32.ChecksumIEEE([]byte(p.steps[0])))
	stage := flow.Stage{Kind: flow.StageFolder, Names: p.steps, Location: filepath.Join(o.folder(), name), Mark: rand.Text()}
	if o.Unsaved {
		stage.Mark += unsavedMark
	}
	if err := makeFolder(stage.Location); err != nil {
		return nil, step.Hint(fmt.Errorf("cannot write to %s: %w", o.folder(), err), "name a folder in which this user can make files")
	}
	err = errors.Join(store(markOf(stage), nil), syncFolder(stage.Location), syncFolder(o.folder()))
	if err != nil {
		return nil, explainStaging(stage, err)
	}
	beginHeadStart(ctx, o, stage.Location, func(ctx context.Context) ([]ending, error) {
		return endingsOf(p.steps[0]).All(ctx, (*step.Env)(env))
	})
	return []flow.Stage{stage}, nil
}

func (p publication) Intact(_ context.Context, _ *flow.Env, _ pgx.Tx, stages []flow.Stage) (bool, error) {
	_, err := os.Stat(markOf(stages[0]))
	if errors.Is(err, fs.ErrNotExist) {
		p.GiveUp(stages)
		return false, nil
	}
	return err == nil, err
}

// GiveUp ends all assembling in a stage that is lost, which could not be removed while files are added to it.
func (publication) GiveUp(stages []flow.Stage) {
	takeHeadStart(stages[0].Location).discard()
	_ = discardDrafts(stages[0].Location, nil) // removing the stage reports whatever is left
}

func (p publication) Publish(ctx context.Context, env *flow.Env, tx pgx.Tx, params flow.JSON, stages []flow.Stage) error {
	o, err := p.output(ctx, env, params)
	if err != nil {
		return err
	}
	stage := stages[0]
	// A relative path keeps the meaning that it had when the run began.
	o.Path = filepath.Join(filepath.Dir(stage.Location), filepath.Base(o.Path))
	var endings []ending
	for _, name := range p.steps {
		more, err := endingsOf(name).All(ctx, (*step.Env)(env))
		if err != nil {
			return err
		}
		endings = append(endings, more...)
	}
	d := delivery{Output: o, stage: stage.Location, token: env.Engine.Token, owned: func() error {
		// This fails once a later manager has taken over, as that ends our transaction.
		// It also lets the transaction wait for as long as the files take.
		_, err := tx.Exec(ctx, "SET LOCAL idle_in_transaction_session_timeout = 0")
		return flow.FromDB(err)
	}}
	d.early = takeHeadStart(stage.Location)
	defer d.early.discard()
	return explainStaging(stage, d.run(ctx, endings))
}
