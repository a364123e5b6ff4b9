package windrow_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestMain(m *testing.M) {
	if os.Getenv(asWorker) != "" {
		windrow.WorkerMain(waiting)
	}
	windrowtest.Main(m)
}

type none = struct{}

// trace records which tasklets ran, and makes them fail on request.
type trace struct {
	mu       sync.Mutex
	ran      []string
	failures map[string]int // how many more times each is to fail
}

func failing(failures map[string]int) *trace { return &trace{failures: failures} }

func (tr *trace) visit(name string) error {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.ran = append(tr.ran, name)
	if tr.failures[name] > 0 {
		tr.failures[name]--
		return errors.New(name + " broke")
	}
	return nil
}

func (tr *trace) task(name string) step.Step[none] {
	return step.Task(name, func(context.Context, *step.Env, none) error { return tr.visit(name) })
}

// expect checks what has run since it was last called.
func (tr *trace) expect(t *testing.T, want ...string) {
	t.Helper()
	if got := tr.take(); !slices.Equal(got, want) {
		t.Errorf("ran %q, want %q", got, want)
	}
}

func (tr *trace) expectInAnyOrder(t *testing.T, want ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(tr.take())); !slices.Equal(got, want) {
		t.Errorf("ran %q, want %q", got, want)
	}
}

func (tr *trace) take() []string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	ran := tr.ran
	tr.ran = nil
	return ran
}

// run runs j to its end, and checks its status.
func run[P any](t *testing.T, db *pgxpool.Pool, j *job.Job[P], params P, want windrow.Status, options ...windrow.Option) windrow.Report {
	t.Helper()
	report, err := windrowtest.Run(t, db, j, params, options...)
	if report.Status != want || (err == nil) != (want == windrow.Completed) {
		t.Fatalf("status %q and error %v, want %s", report.Status, err, want)
	}
	return report
}

func start[P any](t testing.TB, c *windrow.Client, j *job.Job[P], params P, options ...windrow.Option) *windrow.Run {
	t.Helper()
	started, err := windrow.Start(t.Context(), c, j, params, options...)
	if err != nil {
		t.Fatal(err)
	}
	return started
}

func wait(t testing.TB, r *windrow.Run, want windrow.Status) windrow.Report {
	t.Helper()
	report, err := r.Wait(t.Context())
	if report.Status != want {
		t.Fatalf("status %q (%v), want %s", report.Status, err, want)
	}
	return report
}

func expectRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, windrow.ErrRefused) || !strings.Contains(err.Error(), text) {
		t.Errorf("error %v, want a refusal that says %q", err, text)
	}
}

func expectRuns(t *testing.T, db *pgxpool.Pool, want int) {
	t.Helper()
	if ids := windrowtest.Column[int64](t, db, `SELECT id FROM windrow.windrow_execution`); len(ids) != want {
		t.Errorf("there are the executions %v, want %d", ids, want)
	}
}

// ranIn names the steps that have a step execution in the reported run.
func ranIn(report windrow.Report) string {
	var names []string
	for _, s := range report.Steps {
		if s.RanIn == report.ID {
			names = append(names, s.Name+":"+string(s.Status))
		}
	}
	return strings.Join(names, " ")
}

func expectSteps(t *testing.T, report windrow.Report, want string) {
	t.Helper()
	if got := ranIn(report); got != want {
		t.Errorf("run %d has the steps %q, want %q", report.ID, got, want)
	}
}

// gate is a tasklet that says when it has begun, and waits to be let through.
type gate struct{ entered, open chan none }

func newGate() gate { return gate{make(chan none, 100), make(chan none)} }

func (g gate) pass(ctx context.Context) error {
	g.entered <- none{}
	select {
	case <-g.open:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) task(name string) step.Step[none] {
	return step.Task(name, func(ctx context.Context, _ *step.Env, _ none) error { return g.pass(ctx) })
}

// numbers is a step that writes its span's numbers to the table of that name, which has no key.
func numbers(before func(ctx context.Context, n int64) error) step.Step[partition.Span] {
	return step.Chunk("numbers", func(span partition.Span) step.Pipeline {
		reader := step.ReaderFunc(func(ctx context.Context, used int64) (int64, int64, error) {
			if used == span.Size() {
				return 0, used, step.ErrEnd
			}
			return span.Start + used, used + 1, before(ctx, span.Start+used)
		})
		return step.Pipe(reader, step.Same, step.WriterFunc(func(ctx context.Context, tx pgx.Tx, items []int64) error {
			_, err := tx.Exec(ctx, `INSERT INTO numbers SELECT unnest($1::bigint[])`, items)
			return err
		}))
	})
}

func spansOf(total int64) partition.Partitioner[none, partition.Span] {
	return func(_ context.Context, env *step.Env, _ none) ([]partition.Span, error) {
		return partition.Spans(total, env.Grid), nil
	}
}

func numbersDatabase(t *testing.T) *pgxpool.Pool {
	db := windrowtest.Database(t)
	windrowtest.Exec(t, db, `CREATE TABLE numbers (n bigint)`)
	return db
}

func expectNumbers(t *testing.T, db *pgxpool.Pool, total int) {
	t.Helper()
	got := windrowtest.Column[int](t, db, `SELECT n FROM numbers ORDER BY n`)
	for i, n := range got {
		if n != i {
			t.Fatalf("row %d is %d", i, n)
		}
	}
	if len(got) != total {
		t.Fatalf("%d rows, want %d", len(got), total)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}
