package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pooler"
)

func (s *Store) channel() string { return "windrow:" + s.deployment }

// CallManagers tells resident managers, once the Registry commits, that a run is waiting for one.
func (r *Registry) CallManagers(ctx context.Context) error {
	return r.tx.exec(ctx, `SELECT pg_notify($1, '')`, r.tx.store.channel())
}

// Listen calls hear after each CallManagers, until ctx ends. It keeps a connection for that.
// Calls are missed in an outage, and behind a pooler it returns at once, so they only spare a wait.
func (s *Store) Listen(ctx context.Context, hear func()) {
	for s.listen(ctx, hear) != nil && flow.Sleep(ctx, heartbeat) == nil {
		continue
	}
}

func (s *Store) listen(ctx context.Context, hear func()) error {
	borrowed, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	if pooled, err := pooler.Between(ctx, borrowed.Conn()); pooled || err != nil {
		borrowed.Release()
		return err
	}
	conn := borrowed.Hijack()
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{s.channel()}.Sanitize()); err != nil {
		return err
	}
	hear() // for any call that came before
	for ctx.Err() == nil {
		// In short waits, or the engine's watchdog would keep asking the server about a silent connection.
		waiting, cancel := context.WithTimeout(ctx, time.Second)
		_, err := conn.WaitForNotification(waiting)
		if cancel(); err == nil {
			hear()
		} else if !pgconn.Timeout(err) {
			return err
		}
	}
	return nil
}
