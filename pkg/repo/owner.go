package repo

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Owner is a manager's ownership of one execution. Every method may be called
// again after an outage, whether or not its transaction had committed.
type Owner struct {
	*Lease
	Records
	Execution *Execution
}

// Own starts renewing the lease that Registry.Adopt stored.
func (s *Store) Own(ctx context.Context, e *Execution, token string) *Owner {
	return &Owner{Lease: s.heart.hold(ctx, token), Records: s.Records(e.Instance), Execution: e}
}

// Fenced runs fn in a durable transaction that commits only if the execution is
// still ours. The fence comes last, so that a stop request never waits for fn.
func (o *Owner) Fenced(ctx context.Context, fn func(tx Tx) error) error {
	return o.store.transact(ctx, o.Token, func(tx Tx) error {
		if err := fn(tx); err != nil {
			return err
		}
		return o.fence(ctx, tx)
	})
}

func (o *Owner) fence(ctx context.Context, tx Tx) error {
	// An update, so that even a transaction that only read waits for the disk.
	tag, err := tx.Exec(ctx, o.store.sql(`UPDATE wr.execution SET token = token WHERE id = $1 AND token = $2`), o.Execution.ID, o.Token)
	if err == nil && tag.RowsAffected() == 0 {
		return flow.ErrClaimLost
	}
	return err
}

// Stopping reports whether a stop has been requested.
func (o *Owner) Stopping(ctx context.Context) (bool, error) {
	statuses, err := query(ctx, o.store, o.store.pool, pgx.RowTo[Status], `SELECT status FROM wr.execution WHERE id = $1 AND token = $2`, o.Execution.ID, o.Token)
	if err == nil && len(statuses) == 0 {
		err = flow.ErrClaimLost
	}
	return err == nil && statuses[0] == Stopping, err
}

// SetWaiting stores what holds the run up, for people to see; "" is nothing.
func (o *Owner) SetWaiting(ctx context.Context, waiting string) error {
	return o.store.quick(ctx, func(b *batch) {
		b.add(`UPDATE wr.execution SET waiting = $3 WHERE id = $1 AND token = $2`, o.Execution.ID, o.Token, storable(flow.Redact(waiting)))
	})
}

// End records the execution's outcome, and gives it up.
func (o *Owner) End(ctx context.Context, outcome error) error {
	return o.store.transact(ctx, o.Token, func(tx Tx) error {
		if err := o.fence(ctx, tx); err != nil {
			return err
		}
		return tx.endExecution(ctx, o.Execution.ID, outcome)
	})
}

// HandOver gives up a live execution, so that another manager can adopt it at once.
func (o *Owner) HandOver(ctx context.Context) error {
	return o.store.quick(ctx, func(b *batch) { b.add(`DELETE FROM wr.lease WHERE token = $1`, o.Token) })
}

func (tx Tx) endExecution(ctx context.Context, id int64, outcome error) error {
	if !errors.Is(outcome, flow.ErrStopped) { // those of a stopped run finish their chunk, and leave by themselves
		if err := tx.revoke(ctx, `s.execution_id = $1`, id); err != nil {
			return err
		}
	}
	if err := tx.endSteps(ctx, id, "", outcome); err != nil {
		return err
	}
	message, hint := words(outcome)
	return tx.exec(ctx, `
		WITH unleased AS (DELETE FROM wr.lease WHERE execution_id = $1 AND (partition_id IS NULL OR expires_at < clock_timestamp())),
		closed AS (UPDATE wr.instance SET open = false, appended = true WHERE $2 = 'COMPLETED' AND id = (SELECT instance_id FROM wr.execution WHERE id = $1)),
		witnesses AS (DELETE FROM wr.witness USING wr.step s
			WHERE $2 = 'COMPLETED' AND s.id = step_id AND instance_id = (SELECT instance_id FROM wr.execution WHERE id = $1)),
		spent AS (UPDATE wr.staging SET spent = true WHERE $2 = 'COMPLETED' AND instance_id = (SELECT instance_id FROM wr.execution WHERE id = $1))
		UPDATE wr.execution SET status = $2, error = $3, hint = $4, waiting = '', token = NULL, ended_at = clock_timestamp() WHERE id = $1`,
		id, string(StatusOf(outcome)), message, hint)
}

// endSteps ends the named step of an execution or, with no name, all that are still open.
func (tx Tx) endSteps(ctx context.Context, execution int64, name string, outcome error) error {
	message, hint := words(outcome)
	return tx.exec(ctx, `
		UPDATE wr.step_execution se SET status = $3, error = $4, hint = $5, ended_at = clock_timestamp(), totals = (`+
		totalsOf(`(SELECT s.id FROM wr.step s JOIN wr.execution e USING (instance_id) WHERE e.id = $1 AND s.name = se.name)`)+`)
		WHERE execution_id = $1 AND $2 IN ('', name) AND ended_at IS NULL`, execution, name, string(StatusOf(outcome)), message, hint)
}
