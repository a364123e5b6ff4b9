package windrow_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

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

// distributed starts a NATS server, and returns the way to make clients of it, each with four slots.
func distributed(t *testing.T, db *pgxpool.Pool, j job.Any) (natsURL string, connect func() *windrow.Client) {
	t.Helper()
	nats, err := embedded.StartNATS()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = nats.Close() })
	return nats.URL, func() *windrow.Client {
		client, err := windrow.New(t.Context(), windrow.Config{DB: db, NATSURL: nats.URL, Jobs: []job.Any{j}, Slots: 4, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		return client
	}
}

func TestDetachedRunPassesFromOneResidentManagerToTheNext(t *testing.T) {
	t.Parallel()
	var hurry atomic.Bool
	db, j := numbersDatabase(t), crawl(&hurry)
	_, connect := distributed(t, db, j)
	submitter, worker, first, second := connect(), connect(), connect(), connect()
	_, err := windrow.Start(t.Context(), submitter, j, none{}, windrow.Detach())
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

// failsWithin expects a run with a time limit to fail with an error like the pattern. A machine can be too slow
// for the step to have begun within any one limit, so the run is then resumed with a longer one.
func failsWithin(t *testing.T, first time.Duration, try func(limit time.Duration) (_ windrow.Report, pattern string)) {
	t.Helper()
	for limit := first; ; limit *= 3 {
		report, pattern := try(limit)
		if regexp.MustCompile(pattern).MatchString(report.Error) {
			return
		}
		if limit >= 9*first {
			t.Fatalf("error %q, want one like %q", report.Error, pattern)
		}
	}
}

func TestTimeoutFailsARunResumably(t *testing.T) {
	t.Parallel()
	db, held := windrowtest.Database(t), newGate()
	var j *job.Job[none]
	failsWithin(t, time.Second, func(limit time.Duration) (windrow.Report, string) {
		// The tasklet is exempt from the shorter stall timeout.
		j = job.New("j", held.task("a")).With(job.Options{Timeout: 2 * limit, StallTimeout: limit})
		return run(t, db, j, none{}, windrow.Failed), fmt.Sprint("timed out after ", 2*limit)
	})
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
	defer tx.Rollback(t.Context()) //nolint:errcheck // it has ended, unless the test failed
	if _, err := tx.Exec(t.Context(), `SET LOCAL application_name = 'nightly report'; LOCK numbers`); err != nil {
		t.Fatal(err)
	}
	j := job.New("j", partition.Each(spansOf(10), numbers(func(context.Context, int64) error { return nil })))
	failsWithin(t, 2*time.Second, func(limit time.Duration) (windrow.Report, string) {
		return run(t, db, j, none{}, windrow.Failed, windrow.StallTimeout(limit)), fmt.Sprint("no progress for ", limit, ".*nightly report")
	})
	if err := tx.Rollback(t.Context()); err != nil {
		t.Fatal(err)
	}
	run(t, db, j, none{}, windrow.Completed, windrow.StallTimeout(time.Hour))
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
	db := windrowtest.Database(t)
	failsWithin(t, 4*time.Second, func(limit time.Duration) (windrow.Report, string) {
		return run(t, db, j, none{}, windrow.Failed, windrow.StallTimeout(limit)), "in a tangle"
	})
}
