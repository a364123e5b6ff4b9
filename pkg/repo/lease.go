package repo

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/flow"
)

// A lease survives four missed heartbeats, and a dead owner's work is taken up
// again within LeaseTime and one look by the manager.
const (
	LeaseTime = 5 * time.Second
	heartbeat = time.Second
)

// Lease is this process's hold on an execution or a partition.
type Lease struct {
	Token string
	// Held ends, with flow.ErrClaimLost, when the lease is found to be gone.
	Held context.Context
	// Wanted ends when the owner should wind down, as its run is being stopped.
	Wanted context.Context

	heart  *heart
	lose   context.CancelCauseFunc
	recall context.CancelFunc
}

// Drop stops renewing the lease. It lapses unless it has been given back.
func (l *Lease) Drop() {
	l.heart.mu.Lock()
	delete(l.heart.leases, l.Token)
	l.heart.mu.Unlock()
	l.lose(nil)
	l.recall()
}

// heart renews all of a process's leases with one statement a second, on a
// connection for which nothing else competes.
type heart struct {
	store *Store
	pool  *pgxpool.Pool
	stop  func()

	mu      sync.Mutex
	leases  map[string]*Lease
	workers map[string]Worker
}

func startHeart(ctx context.Context, s *Store) (*heart, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	config := s.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = 1, 0, 0
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		cancel()
		return nil, err
	}
	h := &heart{store: s, pool: pool, leases: map[string]*Lease{}, workers: map[string]Worker{}}
	var beating sync.WaitGroup
	beating.Go(func() {
		for flow.Sleep(ctx, heartbeat) == nil {
			h.beat(ctx)
		}
	})
	h.stop = func() { cancel(); beating.Wait(); pool.Close() }
	return h, nil
}

// hold starts renewing a lease that has been stored.
func (h *heart) hold(ctx context.Context, token string) *Lease {
	l := &Lease{Token: token, heart: h}
	l.Held, l.lose = context.WithCancelCause(ctx)
	l.Wanted, l.recall = context.WithCancel(l.Held)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.leases[token] = l
	return l
}

// beat leaves a failure to the next beat: only the fence can say that a claim is lost.
func (h *heart) beat(ctx context.Context) {
	h.mu.Lock()
	leases, workers := maps.Clone(h.leases), slices.Collect(maps.Values(h.workers))
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 2*heartbeat)
	defer cancel()
	wanted := map[string]bool{}
	err := h.store.quickOn(ctx, h.pool, func(b *batch) {
		b.evictCutOff() // here, since everything else may be waiting for just those locks
		// A lease that is locked is about to be deleted, and must not hold up the others.
		b.add(`
			WITH renewed AS (
				UPDATE wr.lease SET expires_at = clock_timestamp() + $2
				WHERE token IN (SELECT token FROM wr.lease WHERE token = ANY($1) FOR UPDATE SKIP LOCKED))
			SELECT token, EXISTS (SELECT FROM wr.execution WHERE id = execution_id AND status = 'STARTED')
			FROM wr.lease WHERE token = ANY($1)`, slices.Collect(maps.Keys(leases)), LeaseTime,
		).Query(func(rows pgx.Rows) error {
			var token string
			var running bool
			_, err := pgx.ForEachRow(rows, []any{&token, &running}, func() error { wanted[token] = running; return nil })
			return err
		})
		for _, worker := range workers {
			b.announce(worker)
		}
	})
	if err != nil {
		return
	}
	for token, l := range leases {
		if running, held := wanted[token]; !held {
			l.lose(flow.ErrClaimLost)
		} else if !running {
			l.recall()
		}
	}
}
