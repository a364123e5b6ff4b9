package engine

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// lossy stops forwarding writes once it is told to.
type lossy struct {
	net.Conn
	lose *atomic.Bool
}

func (l lossy) Write(b []byte) (int, error) {
	if l.lose.Load() {
		return len(b), nil
	}
	return l.Conn.Write(b)
}

func TestWatchdogEndsASilentConnectionButNotASlowStatement(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	config, err := pgxpool.ParseConfig(pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	var lose atomic.Bool
	var dials atomic.Int64
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil && dials.Add(1) == 1 {
			conn = lossy{conn, &lose}
		}
		return conn, err
	}
	watch(ctx, config)
	pool, err := OpenPool(ctx, config, 2, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()

	doomed, err := pool.Acquire(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer doomed.Release()
	if _, err := doomed.Exec(ctx, `SELECT pg_advisory_lock(1)`); err != nil {
		t.Fatal(err)
	}
	// This one is just as silent, as it waits for the other's lock.
	slow := make(chan error)
	go func() {
		_, err := pool.Exec(ctx, `SELECT pg_advisory_lock(1), pg_sleep(0.5)`)
		slow <- err
	}()
	lose.Store(true)
	if _, err := doomed.Exec(ctx, `SELECT 1`); !flow.IsOutage(flow.FromDB(err)) {
		t.Errorf("the silent connection gave %v, want an outage", err)
	}
	if err := <-slow; err != nil {
		t.Errorf("the slow statement gave %v", err)
	}
}
