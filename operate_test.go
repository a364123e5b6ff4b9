package windrow_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/internal/embedded"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

// crawl is a job of 2,000 numbers that reads slowly until it is told to hurry.
func crawl(hurry *atomic.Bool) *job.Job[none] {
	return job.New("crawl", partition.Each(spansOf(2000), numbers(func(context.Context, int64) error {
		if !hurry.Load() {
			time.Sleep(50 * time.Millisecond)
		}
		return nil
	})))
}

func awaitRows(t *testing.T, client *windrow.Client, id int64) {
	t.Helper()
	eventually(t, "rows are written", func() bool {
		report, _ := client.Status(t.Context(), id)
		return report.Step("numbers").Written > 0
	})
}

func TestStopFromAnotherProcessIsResumable(t *testing.T) {
	t.Parallel()
	var hurry atomic.Bool
	db, j := numbersDatabase(t), crawl(&hurry)
	running := start(t, windrowtest.Client(t, db, j), j, none{}, windrow.Partitions(2), windrow.ChunkSize(3))
	other := windrowtest.Client(t, db, j)
	awaitRows(t, other, running.ID)
	if err := other.Stop(t.Context(), running.ID); err != nil {
		t.Fatal(err)
	}
	report, err := running.Wait(t.Context())
	if !errors.Is(err, step.ErrStopped) || report.Status != windrow.Stopped {
		t.Fatalf("status %s, error %v", report.Status, err)
	}
	expectSteps(t, report, "numbers:STOPPED")
	if rows := windrowtest.Column[int64](t, db, `SELECT count(*) FROM numbers`)[0]; rows != report.Step("numbers").Written {
		t.Errorf("%d rows, but the report says %d", rows, report.Step("numbers").Written)
	}
	hurry.Store(true)
	run(t, db, j, none{}, windrow.Completed)
	expectNumbers(t, db, 2000)
}

func TestStopCancelsATaskletAndStartsNothingMore(t *testing.T) {
	t.Parallel()
	tr, held := failing(nil), newGate()
	j := job.New("j", job.OnFailure(held.task("a"), tr.task("alert")), tr.task("b"))
	client := windrowtest.Client(t, windrowtest.Database(t), j)
	running := start(t, client, j, none{})
	<-held.entered
	if err := client.Stop(t.Context(), running.ID); err != nil {
		t.Fatal(err)
	}
	expectSteps(t, wait(t, running, windrow.Stopped), "a:STOPPED")
	tr.expect(t)
}

func TestCloseHandsARunOver(t *testing.T) {
	t.Parallel()
	var hurry atomic.Bool
	db, j := numbersDatabase(t), crawl(&hurry)
	client := windrowtest.Client(t, db, j)
	running := start(t, client, j, none{}, windrow.ChunkSize(3))
	awaitRows(t, client, running.ID)
	client.Close()
	if _, err := running.Wait(t.Context()); !errors.Is(err, windrow.ErrClosed) {
		t.Errorf("Wait = %v, want ErrClosed", err)
	}
	if _, err := windrow.Start(t.Context(), client, j, none{}); !errors.Is(err, windrow.ErrClosed) {
		t.Errorf("Start = %v, want ErrClosed", err)
	}
	hurry.Store(true)
	if report := run(t, db, j, none{}, windrow.Completed); report.ID != running.ID {
		t.Errorf("went on as run %d, want %d", report.ID, running.ID)
	}
	expectNumbers(t, db, 2000)
}

func TestDetachedRunPassesFromOneResidentManagerToTheNext(t *testing.T) {
	t.Parallel()
	var hurry atomic.Bool
	db, j := numbersDatabase(t), crawl(&hurry)
	nats, err := embedded.StartNATS()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = nats.Close() })
	connect := func() *windrow.Client {
		client, err := windrow.New(t.Context(), windrow.Config{DB: db, NATSURL: nats.URL, Jobs: []job.Any{j}, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		return client
	}
	submitter, worker, first, second := connect(), connect(), connect(), connect()
	_, err = windrow.Start(t.Context(), submitter, j, none{}, windrow.Detach())
	expectRefusal(t, err, "no resident manager")

	// These end with the test, and show any failure through the run.
	go func() { _ = worker.Work(t.Context()) }()
	go func() { _ = first.Manage(t.Context()) }()
	var running *windrow.Run
	eventually(t, "a manager is up", func() bool {
		running, err = windrow.Start(t.Context(), submitter, j, none{}, windrow.Detach(), windrow.ChunkSize(20))
		return err == nil
	})
	awaitRows(t, submitter, running.ID)
	first.Close()
	go func() { _ = second.Manage(t.Context()) }()
	hurry.Store(true)
	wait(t, running, windrow.Completed)
	expectNumbers(t, db, 2000)
	expectRuns(t, db, 1)
}

func TestTimeoutFailsARunResumably(t *testing.T) {
	t.Parallel()
	db, held := windrowtest.Database(t), newGate()
	j := job.New("j", held.task("a")).With(job.Options{Timeout: 2 * time.Second, StallTimeout: time.Second})
	// The tasklet is exempt from the shorter stall timeout.
	if report := run(t, db, j, none{}, windrow.Failed); !strings.Contains(report.Error, "timed out after 2s") {
		t.Errorf("error %q", report.Error)
	}
	close(held.open)
	run(t, db, j, none{}, windrow.Completed, windrow.Timeout(time.Hour), windrow.StallTimeout(time.Hour))
}

func TestStallNamesTheLockThatItWaitedFor(t *testing.T) {
	t.Parallel()
	db := numbersDatabase(t)
	tx, err := db.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := tx.Exec(t.Context(), `SET LOCAL application_name = 'nightly report'; LOCK numbers`); err != nil {
		t.Fatal(err)
	}
	j := job.New("j", partition.Each(spansOf(10), numbers(func(context.Context, int64) error { return nil })))
	report, _ := windrowtest.Run(t, db, j, none{}, windrow.StallTimeout(2*time.Second))
	if err := tx.Rollback(t.Context()); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(report.Error, "no progress for 2s") || !strings.Contains(report.Error, "nightly report") {
		t.Errorf("error %q", report.Error)
	}
	run(t, db, j, none{}, windrow.Completed)
	expectNumbers(t, db, 10)
}

func TestStopCutsAPartitionerShort(t *testing.T) {
	t.Parallel()
	held := newGate()
	j := job.New("j", partition.Each(func(ctx context.Context, _ *step.Env, _ none) ([]none, error) { return nil, held.pass(ctx) }, held.task("a")))
	client := windrowtest.Client(t, windrowtest.Database(t), j)
	running := start(t, client, j, none{})
	<-held.entered
	if err := client.Stop(t.Context(), running.ID); err != nil {
		t.Fatal(err)
	}
	wait(t, running, windrow.Stopped)
}

func TestStepCannotStopItself(t *testing.T) {
	t.Parallel()
	j := job.New("j", step.Task("a", func(context.Context, *step.Env, none) error { return step.ErrStopped }))
	run(t, windrowtest.Database(t), j, none{}, windrow.Failed)
}

func TestTaskletThatKeepsMeetingAnOutageStallsAndNamesIt(t *testing.T) {
	t.Parallel()
	j := job.New("j", step.Task("a", func(ctx context.Context, env *step.Env, _ none) error {
		_, err := env.DB.Exec(ctx, `DO $$ BEGIN PERFORM pg_sleep(0.1); RAISE 'in a tangle' USING ERRCODE = '40P01'; END $$`)
		return err
	}))
	if report := run(t, windrowtest.Database(t), j, none{}, windrow.Failed, windrow.StallTimeout(4*time.Second)); !strings.Contains(report.Error, "in a tangle") {
		t.Errorf("error %q", report.Error)
	}
}
