package windrow_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestRestartPassesOverCompletedSteps(t *testing.T) {
	t.Parallel()
	for always, want := range map[bool]string{false: "b:COMPLETED", true: "a:COMPLETED b:COMPLETED"} {
		db, tr := windrowtest.Database(t), failing(map[string]int{"b": 1})
		j := job.New("j", tr.task("a").With(step.Options{Always: always}), tr.task("b"))
		expectSteps(t, run(t, db, j, none{}, windrow.Failed), "a:COMPLETED b:FAILED")
		tr.expect(t, "a", "b")
		expectSteps(t, run(t, db, j, none{}, windrow.Completed), want)
		tr.expect(t, strings.Fields(strings.ReplaceAll(want, ":COMPLETED", ""))...)
	}
}

func TestSwitchRunsOneBranchAndRemembersWhich(t *testing.T) {
	t.Parallel()
	db, tr, answer := windrowtest.Database(t), failing(map[string]int{"c": 1}), "elsewhere"
	decide := func(context.Context, *step.Env, none) (string, error) { return answer, nil }
	j := job.New("j", tr.task("a"), job.Switch("which", decide, map[string]step.Step[none]{"b": tr.task("b"), "c": tr.task("c")}))

	if report := run(t, db, j, none{}, windrow.Failed); !strings.Contains(report.Error, "none of the branches") {
		t.Errorf("error %q", report.Error)
	}
	answer = "c"
	run(t, db, j, none{}, windrow.Failed)
	answer = "b"
	run(t, db, j, none{}, windrow.Completed)
	tr.expect(t, "a", "c", "c")

	answer = "c"
	expectSteps(t, run(t, db, j, none{}, windrow.Completed, windrow.Again()), "a:COMPLETED c:COMPLETED")
}

func TestRecoverGoesOnAndLeavesItsChildFailed(t *testing.T) {
	t.Parallel()
	tr := failing(map[string]int{"a": 2})
	guarded := job.Recover(tr.task("a"), tr.task("r"))
	expectSteps(t, run(t, windrowtest.Database(t), job.New("j", guarded), none{}, windrow.Completed), "a:FAILED r:COMPLETED")
	tr.expect(t, "a", "r")

	tr.failures["z"] = 1
	db, longer := windrowtest.Database(t), job.New("j", guarded, tr.task("z"))
	run(t, db, longer, none{}, windrow.Failed)
	if report := run(t, db, longer, none{}, windrow.Completed); report.Step("a").Status != windrow.Failed {
		t.Errorf("a is %s", report.Step("a").Status)
	}
	tr.expect(t, "a", "r", "z", "z")
}

func TestOnFailureRunsForEveryFailure(t *testing.T) {
	t.Parallel()
	db, tr := windrowtest.Database(t), failing(map[string]int{"a": 2})
	j := job.New("j", job.OnFailure(tr.task("a"), tr.task("alert")), tr.task("z"))
	if report := run(t, db, j, none{}, windrow.Failed); report.Error != "step a: a broke" {
		t.Errorf("error %q", report.Error)
	}
	run(t, db, j, none{}, windrow.Failed)
	run(t, db, j, none{}, windrow.Completed)
	tr.expect(t, "a", "alert", "a", "alert", "a", "z")
}

func TestParallelAwaitsAllAndRestartsOnlyTheFailed(t *testing.T) {
	t.Parallel()
	db, tr, held := windrowtest.Database(t), failing(map[string]int{"a": 1}), newGate()
	j := job.New("j", job.Parallel(tr.task("a"), held.task("b")))
	client := windrowtest.Client(t, db, j)
	first := start(t, client, j, none{})
	eventually(t, "a has failed", func() bool {
		report, _ := client.Status(t.Context(), first.ID)
		return report.Step("a").Status == windrow.Failed
	})
	close(held.open)
	expectSteps(t, wait(t, first, windrow.Failed), "a:FAILED b:COMPLETED")
	expectSteps(t, wait(t, start(t, client, j, none{}), windrow.Completed), "a:COMPLETED")
}

func TestResultsAndCountsReachLaterStepsAfterARestart(t *testing.T) {
	t.Parallel()
	const total, squares = step.Result[int64]("total"), step.Result[int64]("squares")
	db, tr := numbersDatabase(t), failing(map[string]int{"pause": 1})
	var got string
	j := job.New("j",
		step.TaskTx("count", func(_ context.Context, env *step.Env, _ pgx.Tx, _ none) error { return total.Set(env, 4) }),
		partition.Each(spansOf(7), numbers(func(context.Context, int64) error { return nil })),
		tr.task("pause"),
		partition.Each(func(ctx context.Context, env *step.Env, _ none) ([]partition.Span, error) {
			n, err := total.Get(ctx, env)
			return partition.Spans(n, int(n)), err
		}, step.Task("square", func(_ context.Context, env *step.Env, s partition.Span) error { return squares.Set(env, s.End*s.End) })),
		step.Task("sum", func(ctx context.Context, env *step.Env, _ none) error {
			all, err := squares.All(ctx, env)
			counts, countErr := env.Counts(ctx, "numbers")
			_, unknown := env.Counts(ctx, "typo")
			got = fmt.Sprint(all, counts, unknown)
			return errors.Join(err, countErr)
		}))
	run(t, db, j, none{}, windrow.Failed)
	run(t, db, j, none{}, windrow.Completed)
	if want := `[1 4 9 16] {7 7 0 0} this run has no step "typo"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTransactionalTaskletCommitsWithItsCompletion(t *testing.T) {
	t.Parallel()
	db, tr := numbersDatabase(t), failing(map[string]int{"a": 1})
	j := job.New("j", step.TaskTx("a", func(ctx context.Context, _ *step.Env, tx pgx.Tx, _ none) error {
		if _, err := tx.Exec(ctx, `INSERT INTO numbers VALUES (0)`); err != nil {
			return err
		}
		if tx.Commit(ctx) == nil {
			return errors.New("the step could commit without its checkpoint")
		}
		return tr.visit("a")
	}))
	run(t, db, j, none{}, windrow.Failed)
	expectNumbers(t, db, 0)
	run(t, db, j, none{}, windrow.Completed)
	expectNumbers(t, db, 1)
}

func TestPanicFailsTheRunWithItsStackAndTheProcessLives(t *testing.T) {
	t.Parallel()
	tr := failing(nil)
	jobs := []*job.Job[none]{
		job.New("tasklet", step.Task("a", func(context.Context, *step.Env, none) error { panic("boom") })),
		job.New("reader", partition.Each(spansOf(1), numbers(func(context.Context, int64) error { panic("boom") }))),
		job.New("partitioner", partition.Each(func(context.Context, *step.Env, none) ([]none, error) { panic("boom") }, tr.task("a"))),
		job.New("decider", job.Switch("s", func(context.Context, *step.Env, none) (string, error) { panic("boom") }, map[string]step.Step[none]{"": tr.task("a")})),
	}
	client := windrowtest.Client(t, numbersDatabase(t), jobs[0], jobs[1], jobs[2], jobs[3])
	for _, j := range jobs {
		if report := wait(t, start(t, client, j, none{}), windrow.Failed); !strings.Contains(report.Error, "panic: boom") || !strings.Contains(report.Error, "flow_test.go") {
			t.Errorf("%s: error %q", j.Name(), report.Error)
		}
	}
}

func TestJobHooksSeeEveryOutcomeAndCanFailTheJob(t *testing.T) {
	t.Parallel()
	db, tr := windrowtest.Database(t), failing(map[string]int{"before": 1, "a": 1, "after <nil>": 1})
	j := job.New("j", tr.task("a")).With(job.Options{Hooks: step.Hooks{
		BeforeJob: func(context.Context, *step.Env) error { return tr.visit("before") },
		AfterJob: func(_ context.Context, _ *step.Env, outcome error) error {
			return tr.visit(fmt.Sprint("after ", outcome))
		},
	}})
	run(t, db, j, none{}, windrow.Failed)
	tr.expect(t, "before", "after before broke")
	run(t, db, j, none{}, windrow.Failed)
	tr.expect(t, "before", "a", "after step a: a broke")
	run(t, db, j, none{}, windrow.Failed)
	tr.expect(t, "before", "a", "after <nil>")
	run(t, db, j, none{}, windrow.Completed)
	tr.expect(t, "before", "after <nil>")
}

func TestPasswordInAnErrorIsNotStored(t *testing.T) {
	t.Parallel()
	j := job.New("j", step.Task("a", func(context.Context, *step.Env, none) error {
		return errors.New("cannot use postgres://me:hunter2@db/x or host=db password='hunter2 b'")
	}))
	if report := run(t, windrowtest.Database(t), j, none{}, windrow.Failed); strings.Contains(report.Error, "hunter2") || !strings.Contains(report.Error, "@db/x") {
		t.Errorf("error %q", report.Error)
	}
}

func TestNoBranchGoesOnOnceAnothersTableIsTruncated(t *testing.T) {
	t.Parallel()
	db, tr := numbersDatabase(t), failing(map[string]int{"numbers 1": 1, "others 0": 1})
	windrowtest.Exec(t, db, `CREATE TABLE others (n bigint)`)
	branch := func(table string) step.Step[none] {
		return step.Chunk(table, func(none) step.Pipeline {
			visit := func(_ context.Context, n int64) (int64, error) { return n, tr.visit(fmt.Sprint(table, " ", n)) }
			return step.Pipe(counter(partition.Span{End: 3}), visit, pg.Copy(table, func(n int64, row *pg.Row) { row.Int64("n", n) }))
		})
	}
	j := job.New("j", job.Parallel(branch("numbers"), branch("others")))
	run(t, db, j, none{}, windrow.Failed, windrow.ChunkSize(1))
	windrowtest.Exec(t, db, `TRUNCATE numbers`)
	if report := run(t, db, j, none{}, windrow.Failed); report.Step("others").Written != 0 || !strings.Contains(report.Error, "truncated") {
		t.Errorf("report = %+v", report)
	}
}
