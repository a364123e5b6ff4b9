package pgtest_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestEachDatabaseIsEmpty(t *testing.T) {
	t.Parallel()
	for range 3 {
		if _, err := pgtest.Pool(t).Exec(t.Context(), "CREATE TABLE mine ()"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDatabaseIsClosedWhenItsTestEnds(t *testing.T) {
	t.Parallel()
	var user *pgx.Conn
	t.Cleanup(func() {
		if _, err := pgx.ConnectConfig(context.Background(), user.Config()); err == nil {
			t.Error("connected to the database of a test that has ended")
		}
	})
	user = connect(t, pgtest.URL(t))
}

func TestServerKeepsCommitsAcrossStops(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	if _, err := connect(t, server.URL).Exec(t.Context(), "CREATE TABLE logged (); CREATE UNLOGGED TABLE unlogged ()"); err != nil {
		t.Fatal(err)
	}
	// Only a crash empties an unlogged table.
	for i, step := range []struct {
		stop     func(testing.TB)
		unlogged int
	}{{server.Stop, 1}, {server.Crash, 0}} {
		if _, err := connect(t, server.URL).Exec(t.Context(), "INSERT INTO logged SELECT; INSERT INTO unlogged SELECT"); err != nil {
			t.Fatal(err)
		}
		step.stop(t)
		if _, err := pgx.Connect(t.Context(), server.URL); err == nil {
			t.Fatal("connected to a stopped server")
		}
		server.Start(t)
		var logged, unlogged int
		var fsync string
		err := connect(t, server.URL).QueryRow(t.Context(),
			"SELECT (SELECT count(*) FROM logged), (SELECT count(*) FROM unlogged), current_setting('fsync')").Scan(&logged, &unlogged, &fsync)
		if err != nil || logged != i+1 || unlogged != step.unlogged || fsync != "on" {
			t.Fatalf("stop %d: %d logged and %d unlogged rows, fsync %s, error %v", i, logged, unlogged, fsync, err)
		}
	}
}

func TestSharedData(t *testing.T) {
	t.Setenv("WINDROW_TEST_DATA", "internal")
	want, err := filepath.Abs("data.go")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(os.TempDir())
	present, absent := &skipRecorder{TB: t}, &skipRecorder{TB: t}
	if got := pgtest.SharedData(present, "pgtest/data.go"); got != want || present.skipped {
		t.Errorf("SharedData = %s, skipped %t; want %s", got, present.skipped, want)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		pgtest.SharedData(absent, "absent.jsonl")
	}()
	if <-done; !absent.skipped {
		t.Error("an absent file did not skip the test")
	}
}

type skipRecorder struct {
	testing.TB
	skipped bool
}

func (r *skipRecorder) Skipf(string, ...any) {
	r.skipped = true
	runtime.Goexit()
}
