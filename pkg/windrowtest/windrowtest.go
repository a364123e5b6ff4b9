// Package windrowtest runs whole jobs in tests, on a real Postgres that it starts,
// with real NATS and workers. To test one step with no server, see steptest.
//
// A package that uses it declares:
//
//	func TestMain(m *testing.M) { windrowtest.Main(m) }
package windrowtest

import (
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/job"
)

// Main runs a package's tests, then exits. The server starts when a test first needs it.
func Main(m *testing.M) { pgtest.Main(m) }

// Database returns a pool on an empty database of the test's own, closed on cleanup and then dropped.
func Database(t testing.TB) *pgxpool.Pool { return pgtest.Pool(t) }

// Client returns a Client for jobs on db that logs to the test, and is closed on cleanup.
func Client(t testing.TB, db *pgxpool.Pool, jobs ...job.Any) *windrow.Client {
	t.Helper()
	client, err := windrow.New(t.Context(), config(t, db, jobs...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func config(t testing.TB, db *pgxpool.Pool, jobs ...job.Any) windrow.Config {
	return windrow.Config{DB: db, Jobs: jobs, Slots: 4, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

// Run runs j on db to its end, as the run command would: calling it again resumes.
// The error is that of [windrow.Start], or else that of [windrow.Run.Wait].
func Run[P any](t testing.TB, db *pgxpool.Pool, j *job.Job[P], params P, options ...windrow.Option) (windrow.Report, error) {
	t.Helper()
	client, err := windrow.New(t.Context(), config(t, db, j))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	run, err := windrow.Start(t.Context(), client, j, params, options...)
	if err != nil {
		return windrow.Report{}, err
	}
	return run.Wait(t.Context())
}

// Exec runs SQL, which may be several statements if it has no arguments, or fails the test.
func Exec(t testing.TB, db *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	if _, err := db.Exec(t.Context(), sql, args...); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

// Column returns the only column of a query, or fails the test.
func Column[T any](t testing.TB, db *pgxpool.Pool, sql string, args ...any) []T {
	t.Helper()
	rows, _ := db.Query(t.Context(), sql, args...) // CollectRows reports the error
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return values
}
