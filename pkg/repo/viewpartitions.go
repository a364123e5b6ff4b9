package repo

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// PartitionView is a partition as it stands now, whichever execution last ran it.
type PartitionView struct {
	Number    int     `json:"number"`
	Status    Status  `json:"status"`
	Progress  float64 `json:"progress"`
	Worker    string  `json:"worker,omitempty"` // the owner, or else the last one
	Attempts  int     `json:"attempts"`
	Takeovers int     `json:"takeovers"`
	// Silent says that its owner's lease has lapsed.
	Silent bool `json:"silent"`
	// Straggler says that it has been running for 5 s, at under a third of the step's median pace.
	Straggler bool    `json:"straggler"`
	Read      int64   `json:"read"`
	Rejected  int64   `json:"rejected"`
	Seconds   float64 `json:"seconds"`
	Error     string  `json:"error,omitempty"`
}

// partitionViews defines the relation viewed: the PartitionViews of step $2 of
// instance $1. Time in which the run was stopped counts against no running partition.
const partitionViews = `
	WITH timed AS (
		SELECT number, p.status, size, done, worker, attempts, takeovers, read, p.rejected, p.error, token,
			coalesce(date_part('epoch', CASE p.status
				WHEN 'STARTED' THEN statement_timestamp() - greatest(p.started_at, se.started_at)
				ELSE p.ended_at - p.started_at END), 0) AS seconds,
			CASE WHEN p.status = 'STARTED' AND done > 0 AND size > 0 THEN done ELSE greatest(size, 1) END AS work
		FROM wr.step s JOIN wr.partition p ON p.step_id = s.id
		LEFT JOIN wr.step_execution se ON se.execution_id = s.execution_id AND se.name = s.name
		WHERE s.instance_id = $1 AND s.name = $2),
	usual AS (
		SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY seconds / work) AS pace FROM timed
		WHERE attempts = 1 AND (status = 'COMPLETED' OR status = 'STARTED' AND done > 0 AND size > 0)),
	viewed AS (
		SELECT number, status, CASE status WHEN 'COMPLETED' THEN 1 ELSE least(done, size)::float8 / greatest(size, 1) END AS progress,
			worker, attempts, takeovers,
			status = 'STARTED' AND token NOT IN (SELECT token FROM wr.lease WHERE expires_at > statement_timestamp()) AS silent,
			status = 'STARTED' AND seconds >= 5 AND coalesce(seconds / work > 3 * (SELECT pace FROM usual), false) AS straggler,
			read, rejected, seconds, error
		FROM timed) `

// Partitions lists up to limit partitions of a step, in order, from the given number on.
func (s *Store) Partitions(ctx context.Context, instance int64, step string, from, limit int) ([]PartitionView, error) {
	return query(ctx, s, s.pool, pgx.RowToStructByPos[PartitionView],
		partitionViews+`SELECT * FROM viewed WHERE number >= $3 ORDER BY number LIMIT $4`, instance, step, from, limit)
}

// NotablePartitions lists those that have failed, are running or were taken over, the most worrying first.
func (s *Store) NotablePartitions(ctx context.Context, instance int64, step string, limit int) ([]PartitionView, error) {
	return query(ctx, s, s.pool, pgx.RowToStructByPos[PartitionView], partitionViews+`
		SELECT * FROM viewed WHERE status IN ('FAILED', 'STARTED') OR takeovers > 0
		ORDER BY status <> 'FAILED', NOT silent, NOT straggler, status = 'COMPLETED', takeovers = 0, number LIMIT $3`, instance, step, limit)
}

// Cell sums up neighbouring partitions. All but First and Progress are counts of them.
type Cell struct {
	First      int     `json:"first"`
	Partitions int     `json:"partitions"`
	Progress   float64 `json:"progress"`
	Completed  int     `json:"completed,omitempty"`
	Running    int     `json:"running,omitempty"`
	Failed     int     `json:"failed,omitempty"`
	TakenOver  int     `json:"taken_over,omitempty"`
	Silent     int     `json:"silent,omitempty"`
	Stragglers int     `json:"stragglers,omitempty"`
	// Worker is that of a cell of one partition.
	Worker string `json:"worker,omitempty"`
}

// PartitionMap sums a step's partitions up in at most the given number of cells.
func (s *Store) PartitionMap(ctx context.Context, instance int64, step string, cells int) ([]Cell, error) {
	return query(ctx, s, s.pool, pgx.RowToStructByPos[Cell], partitionViews+`
		SELECT min(number), count(*), round(avg(progress)::numeric, 3)::float8,
			count(*) FILTER (WHERE status = 'COMPLETED'), count(*) FILTER (WHERE status = 'STARTED'), count(*) FILTER (WHERE status = 'FAILED'),
			count(*) FILTER (WHERE takeovers > 0), count(*) FILTER (WHERE silent), count(*) FILTER (WHERE straggler),
			CASE count(*) WHEN 1 THEN min(worker COLLATE "C") ELSE '' END
		FROM viewed GROUP BY number / (SELECT (count(*) - 1) / $3 + 1 FROM timed) ORDER BY 1`, instance, step, cells)
}
