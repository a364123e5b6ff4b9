package repo

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// LiveExecutions lists executions that have yet to end, oldest first.
func (s *Store) LiveExecutions(ctx context.Context, limit int) ([]*Execution, error) {
	// The subquery keeps the planner to the index of live executions, however long the history.
	return s.executions(ctx, s.pool, `WHERE e.id = ANY(ARRAY(SELECT id FROM wr.execution WHERE ended_at IS NULL)) ORDER BY e.id LIMIT $1`, limit)
}

// OpenFailures lists the executions that failed within age, and have been neither restarted nor abandoned, newest first.
func (s *Store) OpenFailures(ctx context.Context, age time.Duration, limit int) ([]*Execution, error) {
	return s.executions(ctx, s.pool, `
		WHERE e.id = ANY(ARRAY(SELECT (SELECT max(id) FROM wr.execution WHERE instance_id = o.id) FROM wr.instance o WHERE open))
			AND e.status = 'FAILED' AND e.ended_at > clock_timestamp() - $1::interval
		ORDER BY e.id DESC LIMIT $2`, age, limit)
}

// Attempt is an execution in brief.
type Attempt struct {
	ID     int64  `json:"id"`
	Status Status `json:"status"`
}

// Attempts lists the executions of an instance, oldest first.
func (s *Store) Attempts(ctx context.Context, instance int64) ([]Attempt, error) {
	return query(ctx, s, s.pool, pgx.RowToStructByPos[Attempt], `SELECT id, status FROM wr.execution WHERE instance_id = $1 ORDER BY id`, instance)
}

// Sample is how many records a step had read, in all its executions, some seconds into one of them.
type Sample struct {
	Step    string  `json:"step"`
	Seconds float64 `json:"seconds"`
	Read    int64   `json:"read"`
}

// Samples returns an execution's samples in order, thinned to about most for each step.
// The first and the last few are always among them.
func (s *Store) Samples(ctx context.Context, e *Execution, most int) ([]Sample, error) {
	return query(ctx, s, s.pool, pgx.RowToStructByPos[Sample], `
		SELECT step, round(extract(epoch FROM at - $2), 3)::float8, read FROM (
			SELECT *, row_number() OVER (PARTITION BY step ORDER BY at) - 1 AS n, count(*) OVER (PARTITION BY step) AS total
			FROM wr.sample WHERE execution_id = $1) numbered
		WHERE n % (total / $3 + 1) = 0 OR n >= total - 10 ORDER BY at`, e.ID, e.StartedAt, most)
}

// StoredReject is a Reject whose Raw may be only the start of its Size bytes.
type StoredReject struct {
	Reject
	ID   int64
	Size int
}

// Rejects returns up to limit rejects of an instance, in the order of EachReject,
// from the one after the given id on. Each has at most rawBytes of its record.
func (s *Store) Rejects(ctx context.Context, instance, after int64, limit, rawBytes int) ([]StoredReject, error) {
	return query(ctx, s, s.pool, func(row pgx.CollectableRow) (r StoredReject, err error) {
		err = row.Scan(&r.ID, &r.Step, &r.Input, &r.Unit, &r.Position, &r.Phase, &r.Reason, &r.Raw, &r.Size)
		return r, err
	}, `
		SELECT r.id, page.name, r.input, unit, r.position, phase, reason, substr(raw, 1, $4), octet_length(raw) FROM (
			SELECT r.id, s.name FROM wr.step s JOIN wr.reject r ON r.step_id = s.id
			WHERE instance_id = $1 AND ($2::bigint = 0 OR (s.id, input, position, r.id) > (SELECT step_id, input, position, id FROM wr.reject WHERE id = $2))
			ORDER BY s.id, input, position, r.id LIMIT $3) page
		JOIN wr.reject r USING (id) ORDER BY step_id, r.input, r.position, r.id`, instance, after, limit, rawBytes)
}

// RejectBytes returns the whole record of one of an instance's rejects. It refuses an id that is not one of them.
func (s *Store) RejectBytes(ctx context.Context, instance, id int64) ([]byte, error) {
	found, err := query(ctx, s, s.pool, pgx.RowTo[[]byte],
		`SELECT raw FROM wr.step s JOIN wr.reject r ON r.step_id = s.id WHERE instance_id = $1 AND r.id = $2`, instance, id)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, flow.Refuse(errors.New("this run has no such reject"))
	}
	return found[0], nil
}
