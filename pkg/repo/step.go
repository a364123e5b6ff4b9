package repo

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// StepStart says where a step stands when the flow reaches it.
type StepStart struct {
	Ended   bool  // there is nothing to do,
	Outcome error // and this is how it ended
	ID      int64 // of its stored plan; 0 if it has none yet
}

// BeginStep takes a step up in this execution, unless it has no more to do here.
// With always, one that an earlier execution completed starts from scratch.
func (o *Owner) BeginStep(ctx context.Context, name string, always bool) (start StepStart, err error) {
	e := o.Execution
	err = o.Fenced(ctx, func(tx Tx) error {
		start = StepStart{}
		var ranIn int64
		var status Status
		var message, hint string
		err := tx.QueryRow(ctx, o.store.sql(`
			SELECT se.execution_id, se.status, se.error, se.hint,
				coalesce((SELECT id FROM wr.step WHERE instance_id = $1 AND name = $2), 0)
			FROM wr.step_execution se JOIN wr.execution e ON e.id = se.execution_id
			WHERE e.instance_id = $1 AND se.name = $2 ORDER BY e.id DESC LIMIT 1`), e.Instance, name).Scan(&ranIn, &status, &message, &hint, &start.ID)
		switch {
		case err != nil && !errors.Is(err, pgx.ErrNoRows):
			return err
		case ranIn == e.ID && status == Started:
			return nil // taken over from another manager
		case ranIn == e.ID, status == Completed && !always && start.ID != 0:
			start.Ended, start.Outcome = true, outcome(status, message, hint)
			return nil
		case status == Completed:
			start.ID = 0
			if err := o.forgetSteps(ctx, tx, []string{name}); err != nil {
				return err
			}
		}
		return tx.exec(ctx, `
			WITH resumed AS (UPDATE wr.step SET execution_id = $1, halted = false WHERE id = $3),
			retried AS (UPDATE wr.partition SET status = 'PENDING', losses = 0, error = '', hint = '' WHERE step_id = $3 AND status = 'FAILED')
			INSERT INTO wr.step_execution (execution_id, name, status) VALUES ($1, $2, 'STARTED')`, e.ID, name, start.ID)
	})
	return start, err
}

// forgetSteps drops the plans, checkpoints and rejects of steps, so that they run from scratch.
func (o *Owner) forgetSteps(ctx context.Context, tx Tx, names []string) error {
	if err := tx.revoke(ctx, `s.instance_id = $1 AND s.name = ANY($2)`, o.instance, names); err != nil {
		return err
	}
	return tx.exec(ctx, `
		WITH notes AS (DELETE FROM wr.note WHERE instance_id = $1 AND split_part(key, '/', 1) = ANY($2)),
		witnesses AS (DELETE FROM wr.witness USING wr.step s WHERE s.id = step_id AND instance_id = $1 AND name = ANY($2)),
		runs AS (DELETE FROM wr.step_execution WHERE execution_id = $3 AND name = ANY($2))
		DELETE FROM wr.step WHERE instance_id = $1 AND name = ANY($2)`, o.instance, names, o.Execution.ID)
}

// StorePlan stores a step's partitions, unless it has some, and returns its id.
func (o *Owner) StorePlan(ctx context.Context, name string, staged bool, parts []flow.Part) (id int64, err error) {
	args, sizes := make([]string, len(parts)), make([]int64, len(parts))
	for i, part := range parts {
		args[i], sizes[i] = string(part.Arg), part.Size
	}
	err = o.Fenced(ctx, func(tx Tx) error {
		return tx.QueryRow(ctx, o.store.sql(`
			WITH step AS (
				INSERT INTO wr.step (instance_id, name, execution_id, staged) VALUES ($1, $2::text, $3, $4) ON CONFLICT DO NOTHING RETURNING id),
			parts AS (
				INSERT INTO wr.partition (step_id, number, arg, size)
				SELECT step.id, n - 1, nullif(arg, '')::json, size FROM step, unnest($5::text[], $6::bigint[]) WITH ORDINALITY AS part(arg, size, n))
			SELECT id FROM step UNION ALL SELECT id FROM wr.step WHERE instance_id = $1 AND name = $2`),
			o.instance, name, o.Execution.ID, staged, args, sizes).Scan(&id)
	})
	return id, err
}

// Survey is one look at a running step.
type Survey struct {
	Stopping bool // a stop has been requested
	Halted   bool // a partition has failed
	Running  int  // partitions that have an owner
	Lapsed   bool // one of those owners has lost its lease
	// Open is the first unfinished partitions, in order. It is empty when all are complete.
	Open []OpenPartition
}

// OpenPartition is a partition that is not complete.
type OpenPartition struct {
	ID       int64
	Number   int
	Status   Status
	Attempts int
	Sequence int64
	Leased   bool
}

// Survey looks at up to window unfinished partitions of a step, from the given number on.
// Only those are ever handed out, so the cost of a look does not grow with the plan.
func (o *Owner) Survey(ctx context.Context, step int64, from, window int) (s Survey, err error) {
	var ours bool
	err = o.store.quick(ctx, func(b *batch) {
		scanInto(b.add(`SELECT e.status = 'STOPPING', s.halted FROM wr.execution e, wr.step s WHERE e.id = $1 AND e.token = $2 AND s.id = $3`,
			o.Execution.ID, o.Token, step), &ours, &s.Stopping, &s.Halted)
		b.add(`SET LOCAL enable_sort = off`) // or, until it has statistics of a new plan, the server reads all of it
		b.add(`
			SELECT id, number, status, attempts, sequence,
				token IS NOT NULL AND EXISTS (SELECT FROM wr.lease l WHERE l.token = p.token AND expires_at > clock_timestamp())
			FROM wr.partition p WHERE step_id = $1 AND number >= $2 AND status <> 'COMPLETED' ORDER BY number LIMIT $3`, step, from, window,
		).Query(func(rows pgx.Rows) (err error) {
			s.Open, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (p OpenPartition, err error) {
				err = row.Scan(&p.ID, &p.Number, (*string)(&p.Status), &p.Attempts, &p.Sequence, &p.Leased)
				return p, err
			})
			return err
		})
	})
	if err == nil && !ours {
		err = flow.ErrClaimLost
	}
	for _, p := range s.Open {
		s.Halted = s.Halted || p.Status == Failed
		if p.Status == Started {
			s.Running++
			s.Lapsed = s.Lapsed || !p.Leased
		}
	}
	return s, err
}

// Failure returns the error of a step's first failed partition, or nil.
func (o *Owner) Failure(ctx context.Context, step int64) (failure, err error) {
	failures, err := query(ctx, o.store, o.store.pool, func(row pgx.CollectableRow) (error, error) {
		var message, hint string
		err := row.Scan(&message, &hint)
		return outcome(Failed, message, hint), err
	}, `SELECT error, hint FROM wr.partition WHERE step_id = $1 AND status = 'FAILED' ORDER BY number LIMIT 1`, step)
	if len(failures) == 0 {
		return nil, err
	}
	return failures[0], nil
}

// Setback returns the outage that last interrupted one of a step's running partitions, or "".
func (o *Owner) Setback(ctx context.Context, step int64) (string, error) {
	setbacks, err := query(ctx, o.store, o.store.pool, pgx.RowTo[string], `
		SELECT format('partition %s keeps being interrupted: %s', number, error) FROM wr.partition
		WHERE step_id = $1 AND status = 'STARTED' AND attempts > 2 AND error <> '' ORDER BY number LIMIT 1`, step)
	return strings.Join(setbacks, ""), err
}

// ErrIncomplete means that a crash of the database took back part of a step that
// had been seen complete.
var ErrIncomplete = errors.New("the step has unfinished partitions again")

// EndStep records a step's outcome, and takes its partitions from any owners left.
// Once it returns, all that the step committed is on disk.
func (o *Owner) EndStep(ctx context.Context, name string, step int64, outcome error) error {
	return o.Fenced(ctx, func(tx Tx) error {
		if outcome == nil {
			open, err := query(ctx, o.store, tx, pgx.RowTo[int64], `SELECT id FROM wr.partition WHERE step_id = $1 AND status <> 'COMPLETED' LIMIT 1`, step)
			if err != nil {
				return err
			}
			if len(open) > 0 {
				return ErrIncomplete
			}
		} else {
			if err := tx.revoke(ctx, `s.id = $1`, step); err != nil {
				return err
			}
			if err := tx.exec(ctx, `UPDATE wr.step SET halted = true WHERE id = $1`, step); err != nil {
				return err
			}
		}
		return tx.endSteps(ctx, o.Execution.ID, name, outcome)
	})
}
