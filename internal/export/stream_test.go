package export

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/step"
)

func streamOf(ctx context.Context, t *testing.T, setup, sql string) *stream {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	if err := conn.Exec(t.Context(), setup).Close(); err != nil {
		t.Fatal(err)
	}
	s, err := openStream(ctx, conn, sql, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestStreamKeepsRowsOfAnySizeAmongNotices(t *testing.T) {
	t.Parallel()
	s := streamOf(t.Context(), t,
		`CREATE FUNCTION pg_temp.loud(n int) RETURNS int LANGUAGE plpgsql AS $$BEGIN RAISE NOTICE 'row %', n; RETURN n; END$$`,
		`SELECT repeat(chr(97 + n % 26), pg_temp.loud(n * n * n % 150001)) FROM generate_series(0, 199) n`)
	var rows []row
	next, err := s.next(t.Context())
	for ; err == nil; next, err = s.next(t.Context()) {
		rows = append(rows, next.take())
		more, count := s.arrived(3)
		for range count {
			rows = append(rows, more.take())
		}
		if count > 3 || len(next)+len(more) > 0 {
			t.Fatalf("%d rows arrived, with %d bytes more", count, len(next)+len(more))
		}
		if len(rows)%7 == 0 {
			s.leaveChunk()
		}
	}
	if !errors.Is(err, step.ErrEnd) || len(rows) != 200 {
		t.Fatalf("%d rows, and then %v", len(rows), err)
	}
	for n, got := range rows {
		if string(got[4:]) != strings.Repeat(string(rune('a'+n%26)), n*n*n%150001) {
			t.Fatalf("row %d has other bytes", n)
		}
	}
	s.close()
	if err := s.conn.Ping(t.Context()); err != nil {
		t.Errorf("the connection is unfit for another query: %v", err)
	}
}

func TestStreamThatEndsEarlyIsNeverTakenForComplete(t *testing.T) {
	t.Parallel()
	stopped, stop := context.WithCancel(t.Context())
	defer stop()
	for sql, c := range map[string]struct {
		ctx    context.Context
		want   string
		outage bool
	}{
		"SELECT 1 / (9000 - n) FROM generate_series(1, 9999) n":                                                   {t.Context(), "division by zero", false},
		"SELECT CASE n WHEN 9000 THEN pg_terminate_backend(pg_backend_pid()) END FROM generate_series(1, 9999) n": {t.Context(), "57P01", true},
		"SELECT CASE n WHEN 9000 THEN pg_sleep(600) END FROM generate_series(1, 9999) n":                          {stopped, "canceled", false},
	} {
		s := streamOf(c.ctx, t, "", sql)
		_, err := s.next(c.ctx)
		if c.ctx == stopped {
			stop()
		}
		for err == nil {
			_, err = s.next(c.ctx)
		}
		if s.close(); !strings.Contains(err.Error(), c.want) || flow.IsOutage(flow.FromDB(err)) != c.outage {
			t.Errorf("%s: %v", sql, err)
		}
		if fit := c.want == "division by zero"; s.conn.IsClosed() == fit {
			t.Errorf("%s: the connection is closed: %v", sql, s.conn.IsClosed())
		}
	}
}
