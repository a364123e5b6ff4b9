package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Sample notes how far a step has come, for throughput over time and for alerts.
func (o *Owner) Sample(ctx context.Context, name string, step int64) error {
	return o.store.quick(ctx, func(b *batch) {
		b.add(`INSERT INTO wr.sample (execution_id, step, read) SELECT $1, $2, coalesce(sum(read), 0) FROM wr.partition WHERE step_id = $3`,
			o.Execution.ID, name, step)
	})
}

// JobActivity is what alerts need to know of one job.
type JobActivity struct {
	Job                                    string
	Live, Orphaned                         int
	LastSuccess, LastFailure, LastProgress *time.Time
}

// Activity returns the state of every job that has a run on record.
func (s *Store) Activity(ctx context.Context) ([]JobActivity, error) {
	return query(ctx, s, s.pool, pgx.RowToStructByPos[JobActivity], `
		SELECT job, live, orphaned, success, failure, greatest(started, (SELECT max(at) FROM wr.sample WHERE execution_id = ANY(recent)))
		FROM (
			SELECT job, count(*) FILTER (WHERE ended_at IS NULL) AS live,
				count(*) FILTER (WHERE ended_at IS NULL AND l.token IS NULL AND status <> 'STARTING') AS orphaned,
				max(ended_at) FILTER (WHERE status = 'COMPLETED') AS success, max(ended_at) FILTER (WHERE error <> '') AS failure,
				max(started_at) AS started, array_agg(e.id) FILTER (WHERE ended_at IS NULL) || max(e.id) AS recent
			FROM wr.execution e JOIN wr.instance i ON i.id = e.instance_id
			LEFT JOIN wr.lease l ON l.token = e.token AND l.expires_at > clock_timestamp() GROUP BY job) jobs`)
}
