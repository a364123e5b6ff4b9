package repo

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Claim is a worker's ownership of one partition. It is that partition's flow.Ledger.
type Claim struct {
	*Lease
	Execution, Partition int64
	Worker               string

	Instance   int64
	StepID     int64
	Step       string
	Manager    string // the manager's token; the execution's settings change only with it
	Number     int
	Attempt    int
	Arg        flow.JSON // nil: the execution's parameters
	Checkpoint flow.Checkpoint
	Counts     flow.Counts

	store    *Store
	sequence int64
	results  map[string]flow.JSON
}

// ErrNotClaimable means that a partition is finished, owned, or not wanted now.
var ErrNotClaimable = errors.New("the partition cannot be claimed")

// Claim takes a pending partition of a running execution, under a fresh token.
// After an outage, former is the token that this worker had: its transactions are
// ended, and the partition is taken over from it at the stored checkpoint. The
// outage is stored, for the manager to name if it goes on.
func (s *Store) Claim(ctx context.Context, execution, partition int64, worker, former string, outage error) (*Claim, error) {
	c := &Claim{store: s, Execution: execution, Partition: partition, Worker: worker}
	token, claimed := newToken(), false
	err := s.quick(ctx, func(b *batch) {
		if former != "" {
			b.add(evictTokens, s.Tag(""), []string{former})
			b.release(partition, former, Pending, outage, 0, nil)
		}
		scanInto(b.add(`
			WITH claimed AS (
				UPDATE wr.partition p SET status = 'STARTED', token = $3, worker = $4, attempts = attempts + 1,
					started_at = coalesce(p.started_at, clock_timestamp()), ended_at = NULL
				FROM wr.step s, wr.execution e
				WHERE p.id = $2 AND p.status = 'PENDING' AND s.id = p.step_id AND NOT s.halted
					AND s.execution_id = $1 AND e.id = $1 AND e.status = 'STARTED'
				RETURNING s.instance_id, s.id, s.name, coalesce(e.token, ''), p.number, p.attempts, p.arg,
					coalesce(p.checkpoint, '{}'), p.results, p.sequence, p.read, p.written, p.filtered, p.rejected),
			leased AS (INSERT INTO wr.lease SELECT $3::text, $1, $2, clock_timestamp() + $5 FROM claimed)
			SELECT * FROM claimed`, execution, partition, token, worker, LeaseTime),
			&claimed, &c.Instance, &c.StepID, &c.Step, &c.Manager, &c.Number, &c.Attempt, (*[]byte)(&c.Arg),
			&c.Checkpoint, &c.results, &c.sequence, &c.Counts.Read, &c.Counts.Written, &c.Counts.Filtered, &c.Counts.Rejected)
	})
	if err != nil {
		return nil, err
	}
	if !claimed {
		return nil, ErrNotClaimable
	}
	c.Lease = s.heart.hold(ctx, token)
	return c, nil
}

// Release gives the partition up in the given status: Completed, Failed, or Pending
// for someone to go on with. A durable release waits for the disk.
func (c *Claim) Release(ctx context.Context, status Status, cause error, results map[string]flow.JSON, durable bool) error {
	var held bool
	err := c.store.quick(ctx, func(b *batch) {
		if durable {
			b.add(`SET LOCAL synchronous_commit TO DEFAULT`)
		}
		scanInto(b.release(c.Partition, c.Token, status, cause, c.sequence, c.mergeResults(results)), &held, nil)
	})
	if err == nil && !held {
		return flow.ErrClaimLost
	}
	return err
}

func (b *batch) release(partition int64, token string, status Status, cause error, sequence int64, results *string) *pgx.QueuedQuery {
	message, hint := words(cause)
	// A crash that took back a chunk must not let the partition complete without it.
	return b.add(`
		WITH released AS (
			UPDATE wr.partition SET status = $3, token = NULL, error = $4, hint = $5, results = coalesce($7::json, results),
				ended_at = CASE WHEN $3 <> 'PENDING' THEN clock_timestamp() END
			WHERE id = $1 AND token = $2 AND ($3 <> 'COMPLETED' OR sequence = $6) RETURNING step_id),
		unleased AS (DELETE FROM wr.lease WHERE token = $2 AND (EXISTS (SELECT FROM released) OR $3 = 'PENDING')),
		halted AS (UPDATE wr.step SET halted = true WHERE $3 = 'FAILED' AND id IN (SELECT step_id FROM released))
		SELECT true FROM released`, partition, token, string(status), message, hint, sequence, results)
}

// mergeResults returns all of the partition's results as JSON, or nil if none are new.
func (c *Claim) mergeResults(fresh map[string]flow.JSON) *string {
	if len(fresh) == 0 {
		return nil
	}
	if c.results == nil {
		c.results = map[string]flow.JSON{}
	}
	maps.Copy(c.results, fresh)
	return new(asJSON(c.results))
}

// CountRollback notes that a chunk was discarded.
func (c *Claim) CountRollback(ctx context.Context) error {
	return c.store.quick(ctx, func(b *batch) {
		b.add(`UPDATE wr.partition SET rollbacks = rollbacks + 1 WHERE id = $1 AND token = $2`, c.Partition, c.Token)
	})
}

// Book reserves the next span of the step's time, and returns how long it is until then.
func (c *Claim) Book(ctx context.Context, span time.Duration) (wait time.Duration, err error) {
	var found bool
	err = c.store.quick(ctx, func(b *batch) {
		scanInto(b.add(`UPDATE wr.step SET booked_until = greatest(booked_until, clock_timestamp()) + $2 WHERE id = $1
			RETURNING booked_until - $2::interval - clock_timestamp()`, c.StepID, span), &found, &wait)
	})
	return wait, err
}
