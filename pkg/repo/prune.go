package repo

import (
	"context"
	"time"
)

// Prune deletes the history of instances that completed or were abandoned more than
// age ago, and returns how many executions went. What can be resumed stays. Of a job
// that is not repeatable one row is kept, so that its command still doubles nothing.
func (r *Registry) Prune(ctx context.Context, age time.Duration) (executions int, err error) {
	err = r.tx.QueryRow(ctx, r.tx.store.sql(`
		WITH old AS MATERIALIZED (
			SELECT i.id, e.id AS last, i.once AND i.appended AS remembered
			FROM wr.instance i JOIN wr.execution e ON e.instance_id = i.id
			WHERE NOT i.open AND NOT e.pruned AND e.ended_at < clock_timestamp() - $1::interval AND`+isLatest+`
				AND NOT EXISTS (SELECT FROM wr.staging WHERE instance_id = i.id)),
		whole AS (DELETE FROM wr.instance WHERE id IN (SELECT id FROM old WHERE NOT remembered)),
		steps AS (DELETE FROM wr.step WHERE instance_id IN (SELECT id FROM old WHERE remembered)),
		notes AS (DELETE FROM wr.note WHERE instance_id IN (SELECT id FROM old WHERE remembered)),
		witnesses AS (DELETE FROM wr.witness WHERE step_id IN (SELECT s.id FROM wr.step s JOIN old ON old.id = instance_id)),
		samples AS (DELETE FROM wr.sample WHERE execution_id IN (SELECT last FROM old WHERE remembered)),
		earlier AS (DELETE FROM wr.execution e USING old WHERE remembered AND e.instance_id = old.id AND e.id < last),
		hidden AS (UPDATE wr.execution SET pruned = true WHERE id IN (SELECT last FROM old WHERE remembered))
		SELECT count(*) FROM wr.execution WHERE instance_id IN (SELECT id FROM old)`), age).Scan(&executions)
	return executions, err
}
