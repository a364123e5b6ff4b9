package windrow_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestOnlyIdentifyingParametersNameTheInstance(t *testing.T) {
	t.Parallel()
	type forward struct {
		Foo, Bar string
		Note     string `param:"tuning"`
	}
	type reversed struct{ Bar, Foo string }
	db, tr := windrowtest.Database(t), failing(nil)
	one := job.New("j", step.Task("a", func(context.Context, *step.Env, forward) error { return tr.visit("a") }))
	other := job.New("j", step.Task("a", func(context.Context, *step.Env, reversed) error { return tr.visit("a") }))

	first := run(t, db, one, forward{Foo: "bar", Bar: "foo"}, windrow.Completed)
	for _, again := range []windrow.Report{
		run(t, db, other, reversed{Bar: "foo", Foo: "bar"}, windrow.Completed),
		run(t, db, one, forward{Foo: "bar", Bar: "foo", Note: "x"}, windrow.Completed),
	} {
		if again.ID != first.ID {
			t.Errorf("got run %d, want %d", again.ID, first.ID)
		}
	}
	tr.expect(t, "a")
	run(t, db, one, forward{Foo: "foo", Bar: "bar"}, windrow.Completed)
	tr.expect(t, "a")
}

func TestCompletedInstanceRunsAgainOnlyIfAsked(t *testing.T) {
	t.Parallel()
	db, tr := windrowtest.Database(t), failing(nil)
	once := job.New("once", tr.task("a"))
	client := windrowtest.Client(t, db, once)
	wait(t, start(t, client, once, none{}), windrow.Completed)
	if !start(t, client, once, none{}).AlreadyCompleted {
		t.Error("the second start was not told that the run is complete")
	}
	expectRuns(t, db, 1)
	tr.expect(t, "a")

	run(t, db, once, none{}, windrow.Completed, windrow.Again())
	tr.expect(t, "a")
	repeatable := job.New("often", tr.task("b")).With(job.Options{Repeatable: true})
	run(t, db, repeatable, none{}, windrow.Completed)
	run(t, db, repeatable, none{}, windrow.Completed)
	tr.expect(t, "b", "b")
}

func TestJobThatIsNotRestartableRefuses(t *testing.T) {
	t.Parallel()
	db := windrowtest.Database(t)
	j := job.New("j", failing(map[string]int{"a": 1}).task("a")).With(job.Options{NoRestart: true})
	run(t, db, j, none{}, windrow.Failed)
	_, err := windrowtest.Run(t, db, j, none{})
	expectRefusal(t, err, "not restartable")
	expectRuns(t, db, 1)
}

func TestRestartAndAbandonRefuseTheWrongRun(t *testing.T) {
	t.Parallel()
	ctx, held := t.Context(), newGate()
	broken, slow := job.New("broken", failing(map[string]int{"a": 2}).task("a")), job.New("slow", held.task("a"))
	client := windrowtest.Client(t, windrowtest.Database(t), broken, slow)

	first := wait(t, start(t, client, broken, none{}), windrow.Failed)
	restarted, err := client.Restart(ctx, first.ID)
	if err != nil {
		t.Fatal(err)
	}
	second := wait(t, restarted, windrow.Failed)
	_, err = client.Restart(ctx, first.ID)
	expectRefusal(t, err, "has since been restarted")
	expectRefusal(t, client.Stop(ctx, second.ID), "already ended")
	if err := client.Abandon(ctx, second.ID); err != nil {
		t.Fatal(err)
	}
	_, err = client.Restart(ctx, second.ID)
	expectRefusal(t, err, "ABANDONED")

	running := start(t, client, slow, none{})
	<-held.entered
	expectRefusal(t, client.Abandon(ctx, running.ID), "is running")
	close(held.open)
	wait(t, running, windrow.Completed)
	expectRefusal(t, client.Abandon(ctx, running.ID), "COMPLETED")
	_, err = client.Status(ctx, 99)
	expectRefusal(t, err, "no such run")
}

func TestSimultaneousStartsShareOneExecution(t *testing.T) {
	t.Parallel()
	db, held := windrowtest.Database(t), newGate()
	j := job.New("j", held.task("a"))
	runs := make([]*windrow.Run, 4)
	errs := make([]error, len(runs))
	var starting sync.WaitGroup
	for i := range runs {
		client := windrowtest.Client(t, db, j)
		starting.Go(func() { runs[i], errs[i] = windrow.Start(t.Context(), client, j, none{}) })
	}
	starting.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	close(held.open)
	for _, r := range runs {
		wait(t, r, windrow.Completed)
	}
	expectRuns(t, db, 1)
	if n := len(held.entered); n != 1 {
		t.Errorf("the step ran %d times", n)
	}
}

func TestAnotherBuildResumesOnlyWithTheSameStepsAndCheckpoints(t *testing.T) {
	t.Parallel()
	db, tr := windrowtest.Database(t), failing(nil)
	discard := step.WriterFunc(func(context.Context, pgx.Tx, []int) error { return nil })
	counting := func(failAt int) *job.Job[none] {
		return job.New("j", step.Chunk("a", func(none) step.Pipeline {
			return step.Pipe(step.ReaderFunc(func(_ context.Context, at int) (int, int, error) {
				switch at {
				case failAt:
					return 0, at, errors.New("bug")
				case 4:
					return 0, at, step.ErrEnd
				}
				return at, at + 1, nil
			}), step.Same, discard)
		}))
	}
	run(t, db, counting(2), none{}, windrow.Failed, windrow.ChunkSize(1))

	_, err := windrowtest.Run(t, db, job.New("j", tr.task("a"), tr.task("b")), none{})
	expectRefusal(t, err, "has the steps")
	retyped := job.New("j", step.Chunk("a", func(none) step.Pipeline {
		return step.Pipe(step.ReaderFunc(func(_ context.Context, at string) (int, string, error) { return 0, at, step.ErrEnd }), step.Same, discard)
	}))
	if report := run(t, db, retyped, none{}, windrow.Failed); !strings.Contains(report.Error, "does not fit") {
		t.Errorf("error %q does not name the checkpoint", report.Error)
	}
	if got := run(t, db, counting(-1), none{}, windrow.Completed).Step("a").Written; got != 4 {
		t.Errorf("wrote %d, want 4", got)
	}
}

func TestAppendIsNeverDoubledByAChangedInputOrAnAbandon(t *testing.T) {
	t.Parallel()
	type params struct{ File file.Input }
	db := numbersDatabase(t)
	j := job.New("j", step.Chunk("a", func(p params) step.Pipeline {
		return step.Pipe(file.Lines(file.Range{Input: p.File}), step.Same, step.WriterFunc(func(ctx context.Context, tx pgx.Tx, lines []file.Line) error {
			_, err := tx.Exec(ctx, `INSERT INTO numbers VALUES ($1::text::bigint)`, string(lines[0].Bytes))
			return err
		}))
	}))
	p := params{file.Input{Location: filepath.Join(t.TempDir(), "in")}}
	save := func(text string) {
		if err := os.WriteFile(p.File.Location, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("0\n1\nx\n")
	failed := run(t, db, j, p, windrow.Failed, windrow.ChunkSize(1))
	save("0\n1\n2\n")
	_, err := windrowtest.Run(t, db, j, p)
	expectRefusal(t, err, "has changed")
	if err := windrowtest.Client(t, db, j).Abandon(t.Context(), failed.ID); err != nil {
		t.Fatal(err)
	}
	_, err = windrowtest.Run(t, db, j, p)
	expectRefusal(t, err, "was abandoned")
	expectNumbers(t, db, 2)

	windrowtest.Exec(t, db, `TRUNCATE numbers`)
	run(t, db, j, p, windrow.Completed, windrow.ChunkSize(1), windrow.Again())
	expectNumbers(t, db, 3)
}

func TestValidationComesBeforeAnythingIsStored(t *testing.T) {
	t.Parallel()
	db := windrowtest.Database(t)
	j := job.New("j", failing(nil).task("a")).Validate(func(context.Context, *step.Env, none) error { return errors.New("not today") })
	_, err := windrowtest.Run(t, db, j, none{})
	expectRefusal(t, err, "not today")
	expectRuns(t, db, 0)
}

func TestNewReportsAllProblemsTogether(t *testing.T) {
	t.Parallel()
	tr := failing(nil)
	twice := job.New("twice", tr.task("a"), tr.task("a"))
	_, err := windrow.New(t.Context(), windrow.Config{Jobs: []job.Any{twice, twice, job.New[none]("no good")}})
	for _, want := range []string{`two steps are named "a"`, `two jobs are named "twice"`, `"no good" is not a name`, "DB is nil"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v lacks %q", err, want)
		}
	}
}

func TestAbandonedRunHidesNoEarlierOne(t *testing.T) {
	t.Parallel()
	db, tr := windrowtest.Database(t), failing(map[string]int{})
	j := job.New("j", tr.task("a"))
	client := windrowtest.Client(t, db, j)
	wait(t, start(t, client, j, none{}), windrow.Completed)
	tr.failures["a"] = 1
	if err := client.Abandon(t.Context(), wait(t, start(t, client, j, none{}, windrow.Again()), windrow.Failed).ID); err != nil {
		t.Fatal(err)
	}
	if !start(t, client, j, none{}).AlreadyCompleted {
		t.Error("the completed run was forgotten")
	}
}

func TestTransactionalTaskletIsNotRepeatedAfterAnAbandon(t *testing.T) {
	t.Parallel()
	db := numbersDatabase(t)
	j := job.New("j", pg.Exec[none]("insert", `INSERT INTO numbers VALUES (0)`), failing(map[string]int{"b": 1}).task("b"))
	if err := windrowtest.Client(t, db, j).Abandon(t.Context(), run(t, db, j, none{}, windrow.Failed).ID); err != nil {
		t.Fatal(err)
	}
	_, err := windrowtest.Run(t, db, j, none{})
	expectRefusal(t, err, "was abandoned")
	expectNumbers(t, db, 1)
}

func TestStagedChunkStepCannotRunAlways(t *testing.T) {
	t.Parallel()
	tables := func(context.Context, *step.Env, none) ([]pg.Table, error) { return nil, nil }
	j := job.New("j", pg.Replace(tables, partition.Each(spansOf(1), numbers(nil).With(step.Options{Always: true}))))
	if err := j.Compile().Problem; err == nil || !strings.Contains(err.Error(), "a second time") {
		t.Errorf("problem = %v", err)
	}
}
