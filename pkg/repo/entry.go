package repo

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// entry is the transaction of one chunk.
type entry struct {
	claim *Claim
	tx    pgx.Tx
	saved bool // a savepoint stands at the current point
}

// Begin opens a chunk's transaction.
func (c *Claim) Begin(ctx context.Context) (flow.Entry, error) {
	tx, err := c.store.begin(ctx, c.Token, lazily)
	if err != nil {
		return nil, err
	}
	return &entry{claim: c, tx: tx}, nil
}

func (e *entry) Tx() pgx.Tx { return lent{e.tx} }

// lent is a transaction that users' code can write in but not end, since rows
// that committed without their checkpoint would be written again.
type lent struct{ pgx.Tx }

var errLent = errors.New("the engine ends this transaction, together with the checkpoint")

func (lent) Commit(context.Context) error   { return errLent }
func (lent) Rollback(context.Context) error { return errLent }

// Try costs one round trip: each try leaves the savepoint ready for the next.
func (e *entry) Try(ctx context.Context, fn func() error) error {
	if !e.saved {
		if _, err := e.tx.Exec(ctx, "SAVEPOINT windrow"); err != nil {
			return flow.FromDB(err)
		}
		e.saved = true
	}
	failure := fn()
	settle := "RELEASE windrow; SAVEPOINT windrow"
	if failure != nil {
		settle = "ROLLBACK TO windrow"
	}
	if _, err := e.tx.Exec(ctx, settle); err != nil {
		return flow.FromDB(err)
	}
	return failure
}

// Commit touches the shared rows last, so that they are locked only for a moment.
func (e *entry) Commit(ctx context.Context, p flow.Progress) (stop bool, err error) {
	c := e.claim
	if err := e.storeRejects(ctx, p); err != nil {
		return false, err
	}
	if p.Durable {
		if _, err := e.tx.Exec(ctx, "SET LOCAL synchronous_commit TO DEFAULT"); err != nil {
			return false, flow.FromDB(err)
		}
	}
	err = e.tx.QueryRow(ctx, c.store.sql(`
		UPDATE wr.partition SET sequence = sequence + 1, losses = 0, error = '', checkpoint = $4, results = coalesce($5::json, results), done = $6,
			read = read + $7, written = written + $8, filtered = filtered + $9, rejected = rejected + $10,
			commits = commits + least($7, 1), read_ns = read_ns + $11, process_ns = process_ns + $14, write_ns = write_ns + $12
		WHERE id = $1 AND token = $2 AND sequence = $3
		RETURNING NOT EXISTS (
			SELECT FROM wr.step s, wr.execution e WHERE s.id = step_id AND NOT s.halted AND e.id = $13 AND e.status = 'STARTED')`),
		c.Partition, c.Token, c.sequence, asJSON(p.Checkpoint), c.mergeResults(p.Results), p.Done,
		p.Counts.Read, p.Counts.Written, p.Counts.Filtered, p.Counts.Rejected,
		(p.FillTime - p.ProcessTime).Nanoseconds(), p.WriteTime.Nanoseconds(), c.Execution, p.ProcessTime.Nanoseconds()).Scan(&stop)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, flow.ErrClaimLost
	}
	if err == nil {
		err = e.tx.Commit(ctx)
	}
	if err != nil {
		return false, flow.FromDB(err)
	}
	if c.sequence++; stop {
		c.recall()
	}
	return stop, nil
}

// storeRejects raises the step's one counter, which all partitions share.
func (e *entry) storeRejects(ctx context.Context, p flow.Progress) error {
	n := len(p.Rejects)
	if n == 0 {
		return nil
	}
	inputs, units, phases, reasons := make([]string, n), make([]string, n), make([]string, n), make([]string, n)
	positions, raws := make([]int64, n), make([][]byte, n)
	for i, r := range p.Rejects {
		inputs[i], units[i], phases[i], reasons[i] = storable(r.Input), storable(r.Unit), r.Phase, storable(flow.Redact(r.Err.Error()))
		positions[i], raws[i] = r.Position, r.Raw
	}
	var total int
	err := e.tx.QueryRow(ctx, e.claim.store.sql(`
		WITH stored AS (
			INSERT INTO wr.reject (step_id, input, unit, position, phase, reason, raw)
			SELECT $1, input, unit, position, phase, reason, coalesce(raw, '')
			FROM unnest($2::text[], $3::text[], $4::bigint[], $5::text[], $6::text[], $7::bytea[]) AS r(input, unit, position, phase, reason, raw)
			RETURNING 1)
		UPDATE wr.step SET rejected = rejected + (SELECT count(*) FROM stored) WHERE id = $1 RETURNING rejected`),
		e.claim.StepID, inputs, units, positions, phases, reasons, raws).Scan(&total)
	if err == nil && total > p.MaxRejects {
		return &flow.RejectLimit{Room: max(p.MaxRejects-(total-n), 0)}
	}
	return flow.FromDB(err)
}

func (e *entry) Abort(ctx context.Context, cause error) error { return abort(ctx, e.tx, cause) }
