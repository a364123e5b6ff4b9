package pgtest

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

func TestDatabaseInUseIsDroppedAndNobodyWaitsForThat(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	admin, err := pgxpool.New(ctx, NewServer(t).URL)
	check(t, err)
	defer admin.Close()
	await := func(condition string) {
		t.Helper()
		for holds := false; !holds; time.Sleep(10 * time.Millisecond) {
			check(t, admin.QueryRow(ctx, "SELECT "+condition).Scan(&holds))
		}
	}
	use := func(name string) *pgx.Conn {
		_, err := admin.Exec(ctx, "CREATE DATABASE "+name)
		check(t, err)
		config := admin.Config().ConnConfig
		config.Database = name
		conn, err := pgx.ConnectConfig(ctx, config)
		check(t, err)
		return conn
	}
	sweeper, ended, running := startSweeper(admin), use("test_ended"), use("test_running")
	defer sweeper.stop()

	rows, feed := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		_, err := running.PgConn().CopyFrom(ctx, rows, "CREATE TABLE t (); COPY t FROM STDIN")
		copied <- err
	}()
	await(`EXISTS (SELECT FROM pg_stat_progress_copy)`)
	check(t, sweeper.discard(ctx, "test_ended"))
	check(t, errors.Join(feed.Close(), <-copied))

	await(`NOT EXISTS (SELECT FROM pg_database WHERE datname = 'test_ended')`)
	if check(t, running.Ping(ctx)); ended.Ping(ctx) == nil {
		t.Error("a session has outlived its database")
	}
}
