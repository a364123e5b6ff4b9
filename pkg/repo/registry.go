package repo

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Registry is a transaction in which runs are started, adopted, stopped or
// abandoned. There is one at a time, so what it has read stays true, except that a
// manager may end its own run.
type Registry struct{ tx Tx }

// Register runs fn in a Registry, and again if it meets a lock or an outage. It must
// not wait for a lock while it has the turn: the holder may be frozen, and could then
// be evicted by nobody.
func (s *Store) Register(ctx context.Context, fn func(r *Registry) error) error {
	for retry, started := 1, time.Now(); ; retry++ {
		var decided bool
		err := s.transact(ctx, "register", func(tx Tx) error {
			if err := tx.takeTurn(ctx, "windrow runs"); err != nil {
				return err
			}
			if err := tx.exec(ctx, `SET LOCAL lock_timeout = '500ms'`); err != nil {
				return err
			}
			err := fn(&Registry{tx})
			decided = err == nil
			return err
		})
		// A commit with no reply may have happened, and fn is not for doing twice.
		if !flow.IsOutage(err) || decided || time.Since(started) > 6*LeaseTime {
			return err
		}
		if err := flow.Sleep(ctx, flow.OutageBackoff(retry)); err != nil {
			return err
		}
	}
}

func (r *Registry) executions(ctx context.Context, rest string, args ...any) ([]*Execution, error) {
	return r.tx.store.executions(ctx, r.tx, rest, args...)
}

const isLatest = ` e.id = (SELECT max(id) FROM wr.execution WHERE instance_id = i.id) `

// An instance that was abandoned with nothing left behind must not hide an earlier one.
const matters = `(open OR appended)`

// Execution returns one execution.
func (r *Registry) Execution(ctx context.Context, id int64) (*Execution, error) {
	return r.tx.store.execution(ctx, r.tx, id)
}

// Latest returns the newest execution with the given identity, or nil.
func (r *Registry) Latest(ctx context.Context, job, key string) (*Execution, error) {
	return first(r.executions(ctx, `WHERE i.id = (SELECT max(id) FROM wr.instance WHERE job = $1 AND key = $2 AND `+matters+`) AND`+isLatest, job, key))
}

// LatestOf returns the newest execution of an instance.
func (r *Registry) LatestOf(ctx context.Context, instance int64) (*Execution, error) {
	return first(r.executions(ctx, `WHERE i.id = $1 AND`+isLatest, instance))
}

// LatestAt returns the newest execution whose files were at the same locations, or nil.
func (r *Registry) LatestAt(ctx context.Context, job, locator string) (*Execution, error) {
	return first(r.executions(ctx, `WHERE i.id = (SELECT max(id) FROM wr.instance WHERE job = $1 AND locator = $2 AND `+matters+`) AND`+isLatest, job, locator))
}

// Unfinished returns the newest execution of each instance that has one of the
// targets, and is neither completed nor abandoned.
func (r *Registry) Unfinished(ctx context.Context, targets []string) ([]*Execution, error) {
	return r.executions(ctx, `WHERE i.open AND i.targets && $1 AND`+isLatest, targets)
}

func first(found []*Execution, err error) (*Execution, error) {
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// A commit that read nothing is a transactional tasklet's.
const hasAppended = `(appended OR EXISTS (
	SELECT FROM wr.step s JOIN wr.partition p ON p.step_id = s.id WHERE s.instance_id = i.id AND NOT staged
		AND (written > 0 OR sequence > 0 AND read = 0)))`

// Appended reports whether an instance committed writes anywhere but to staging areas.
func (r *Registry) Appended(ctx context.Context, instance int64) (appended bool, err error) {
	err = r.tx.QueryRow(ctx, r.tx.store.sql(`SELECT `+hasAppended+` FROM wr.instance i WHERE id = $1`), instance).Scan(&appended)
	return appended, err
}

// NewInstance stores an instance, and returns its id.
func (r *Registry) NewInstance(ctx context.Context, job *flow.Job, binding flow.Binding, targets []string) (id int64, err error) {
	err = r.tx.QueryRow(ctx, r.tx.store.sql(`
		INSERT INTO wr.instance (job, key, locator, outline, targets, once, revision, flow)
		VALUES ($1, $2, $3, $4, coalesce($5::text[], '{}'), $6, $7, $8) RETURNING id`),
		job.Name, binding.Key, binding.Locator, job.Root.Steps(), targets, !job.Repeatable, job.Revision, asJSON(job.Root.Shape())).Scan(&id)
	return id, err
}

// NewExecution stores an execution that is waiting for a manager, and returns its id.
func (r *Registry) NewExecution(ctx context.Context, instance int64, job *flow.Job, binding flow.Binding, settings flow.Settings) (id int64, err error) {
	stamp, inputs, err := r.tx.store.storing(binding)
	if err != nil {
		return 0, err
	}
	err = r.tx.QueryRow(ctx, r.tx.store.sql(`
		INSERT INTO wr.execution (instance_id, status, params, inputs, stamp, settings, definition) VALUES ($1, 'STARTING', $2, $3, $4, $5, $6) RETURNING id`),
		instance, string(binding.Params), inputs, stamp, asJSON(settings), job.Definition).Scan(&id)
	return id, err
}

// Retune gives an execution that has no manager the parameters and settings of the
// command that is about to adopt it.
func (r *Registry) Retune(ctx context.Context, id int64, job *flow.Job, binding flow.Binding, settings flow.Settings) error {
	stamp, inputs, err := r.tx.store.storing(binding)
	if err != nil {
		return err
	}
	return r.tx.exec(ctx, `UPDATE wr.execution SET params = $2, inputs = $3, stamp = $4, settings = $5, definition = $6 WHERE id = $1`,
		id, string(binding.Params), inputs, stamp, asJSON(settings), job.Definition)
}

// Undo has undo take back what an abandoned instance appended, and records that it did.
func (r *Registry) Undo(ctx context.Context, instance int64, undo func(tx pgx.Tx) (bool, error)) (bool, error) {
	undone, err := undo(r.tx.Tx)
	if !undone || err != nil {
		return false, err
	}
	return true, r.tx.exec(ctx, `
		WITH steps AS (UPDATE wr.step SET staged = true WHERE instance_id = $1 RETURNING id),
		witnesses AS (DELETE FROM wr.witness WHERE step_id IN (TABLE steps))
		UPDATE wr.instance SET appended = false WHERE id = $1`, instance)
}

// ErrManaged means that an execution has a live manager, or has ended.
var ErrManaged = errors.New("the run has a manager")

// depose takes a live execution from a manager whose lease has lapsed.
func (r *Registry) depose(ctx context.Context, id int64) error {
	s := r.tx.store
	lapsed, err := query(ctx, s, r.tx, pgx.RowTo[string], `
		SELECT token FROM wr.lease WHERE execution_id = $1 AND partition_id IS NULL AND expires_at <= clock_timestamp()`, id)
	if err == nil {
		err = r.tx.evict(ctx, lapsed)
	}
	if err != nil {
		return err
	}
	tag, err := r.tx.Exec(ctx, s.sql(`
		WITH gone AS (DELETE FROM wr.lease WHERE token = ANY($2))
		UPDATE wr.execution e SET token = NULL WHERE id = $1 AND ended_at IS NULL
			AND (token IS NULL OR token = ANY($2) OR NOT EXISTS (SELECT FROM wr.lease l WHERE l.token = e.token))`), id, lapsed)
	if err == nil && tag.RowsAffected() == 0 {
		return ErrManaged
	}
	return err
}

// Adopt makes this process the manager of an execution that has none. The
// ownership begins, with Store.Own, once the Registry has committed. forgive
// gives partitions that have been losing their workers a fresh count.
func (r *Registry) Adopt(ctx context.Context, id int64, forgive bool) (token string, err error) {
	if err := r.depose(ctx, id); err != nil {
		return "", err
	}
	if forgive {
		err := r.tx.exec(ctx, `
			UPDATE wr.partition SET losses = 0 WHERE id IN (
				SELECT p.id FROM wr.execution e JOIN wr.step s USING (instance_id) JOIN wr.partition p ON p.step_id = s.id
				WHERE e.id = $1 AND losses > 0 FOR UPDATE OF p SKIP LOCKED)`, id)
		if err != nil {
			return "", err
		}
	}
	return r.Take(ctx, id)
}

// Take is Adopt for an execution that this Registry has stored, and that nobody else can have.
func (r *Registry) Take(ctx context.Context, id int64) (token string, err error) {
	token = newToken()
	return token, r.tx.exec(ctx, `
		WITH leased AS (INSERT INTO wr.lease VALUES ($2::text, $1, NULL, clock_timestamp() + $3))
		UPDATE wr.execution SET token = $2, waiting = '', status = CASE status WHEN 'STARTING' THEN 'STARTED' ELSE status END WHERE id = $1`,
		id, token, LeaseTime)
}

// End ends an execution that has no manager, with the given outcome.
func (r *Registry) End(ctx context.Context, id int64, outcome error) error {
	if err := r.depose(ctx, id); err != nil {
		return err
	}
	return r.tx.endExecution(ctx, id, outcome)
}

// RequestStop asks an execution's manager and workers to wind down.
func (r *Registry) RequestStop(ctx context.Context, id int64) error {
	return r.tx.exec(ctx, `UPDATE wr.execution SET status = 'STOPPING' WHERE id = $1 AND ended_at IS NULL`, id)
}

// Abandon closes the instance of an execution that has ended. Its staging areas
// are then spent, for Store.Sweep to remove.
func (r *Registry) Abandon(ctx context.Context, e *Execution) error {
	if err := r.tx.revoke(ctx, `s.instance_id = $1`, e.Instance); err != nil {
		return err
	}
	return r.tx.exec(ctx, `
		WITH closed AS (UPDATE wr.instance i SET open = false, appended = `+hasAppended+` WHERE id = $2),
		spent AS (UPDATE wr.staging SET spent = true WHERE instance_id = $2)
		UPDATE wr.execution SET status = 'ABANDONED' WHERE id = $1`, e.ID, e.Instance)
}
