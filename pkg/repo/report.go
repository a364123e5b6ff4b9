package repo

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Report is an execution with its steps.
type Report struct {
	*Execution
	Steps []StepReport `json:"steps"`
}

// StepReport is a step as it stood in one execution. A step that an earlier
// execution of the instance completed shows as it ended then.
type StepReport struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Totals
	*flow.Merged
	Execution int64      `json:"execution,omitempty"` // the one that last ran it
	Error     string     `json:"error,omitempty"`
	StartedAt *time.Time `json:"started_at"`
	Seconds   float64    `json:"seconds"`
}

// Totals are sums over all of a step's partitions, in all executions so far.
type Totals struct {
	flow.Counts
	Commits        int64   `json:"commits"`
	Rollbacks      int64   `json:"rollbacks"`
	Partitions     int     `json:"partitions"`
	PartitionsDone int     `json:"partitions_done"`
	Progress       float64 `json:"progress"` // from 0 to 1
	// These are summed over workers, and writing overlaps with the other two.
	ReadSeconds    float64 `json:"read_seconds"`
	ProcessSeconds float64 `json:"process_seconds"`
	WriteSeconds   float64 `json:"write_seconds"`
}

// totalsOf is a query for the Totals of the step whose id the given SQL yields.
func totalsOf(stepID string) string {
	return `SELECT json_build_object(
			'read', sum(read), 'written', sum(written), 'filtered', sum(filtered), 'rejected', sum(rejected),
			'commits', sum(commits), 'rollbacks', sum(rollbacks),
			'partitions', count(*), 'partitions_done', count(*) FILTER (WHERE status = 'COMPLETED'),
			'progress', round(sum(CASE WHEN status = 'COMPLETED' THEN greatest(size, 1) ELSE least(done, size) END) / sum(greatest(size, 1)), 6),
			'read_seconds', round(sum(read_ns) / 1e9, 3), 'process_seconds', round(sum(process_ns) / 1e9, 3),
			'write_seconds', round(sum(write_ns) / 1e9, 3))
		FROM wr.partition WHERE step_id = ` + stepID
}

// Report returns an execution with its steps, in the order in which the job has them.
func (s *Store) Report(ctx context.Context, id int64) (*Report, error) {
	e, err := s.Execution(ctx, id)
	if err != nil {
		return nil, err
	}
	steps, err := query(ctx, s, s.pool, func(row pgx.CollectableRow) (r StepReport, err error) {
		err = row.Scan(&r.Name, &r.Status, &r.Totals, &r.Merged, &r.Execution, &r.Error, &r.StartedAt, &r.Seconds)
		return r, err
	}, `
		SELECT wanted.name, coalesce(ran.status, 'PENDING'),
			coalesce(ran.totals, (`+totalsOf("(SELECT id FROM wr.step WHERE instance_id = $1 AND name = ran.name)")+`)),
			(SELECT value::json FROM wr.note WHERE instance_id = $1 AND key = ran.name || $4),
			coalesce(ran.execution_id, 0), coalesce(ran.error, ''), ran.started_at,
			coalesce(extract(epoch FROM coalesce(ran.ended_at, clock_timestamp()) - ran.started_at)::float8, 0)
		FROM unnest($3::text[]) WITH ORDINALITY AS wanted(name, n) LEFT JOIN LATERAL (
			SELECT se.* FROM wr.step_execution se JOIN wr.execution e ON e.id = se.execution_id
			WHERE e.instance_id = $1 AND e.id <= $2 AND se.name = wanted.name ORDER BY e.id DESC LIMIT 1) ran ON true
		ORDER BY n`, e.Instance, e.ID, e.Outline, flow.MergedNote(""))
	steps = slices.DeleteFunc(steps, func(r StepReport) bool {
		return flow.IsAssistant(r.Name) && (r.Status == Pending || r.Status == Completed)
	})
	return &Report{e, steps}, err
}

// Reject is a record that was set aside.
type Reject struct {
	Step string
	flow.Origin
	Phase  string
	Reason string
}

// EachReject calls visit for the rejects of an instance, in order of step, input
// and position. Raw bytes are left out unless they are asked for.
func (s *Store) EachReject(ctx context.Context, instance int64, withRaw bool, visit func(Reject) error) error {
	var r Reject
	rows, _ := s.pool.Query(ctx, s.sql(`
		SELECT s.name, input, unit, position, CASE WHEN $2 THEN raw END, phase, reason
		FROM wr.step s JOIN wr.reject r ON r.step_id = s.id WHERE instance_id = $1 ORDER BY s.id, input, position, r.id`), instance, withRaw)
	_, err := pgx.ForEachRow(rows, []any{&r.Step, &r.Input, &r.Unit, &r.Position, &r.Raw, &r.Phase, &r.Reason}, func() error { return visit(r) })
	return err
}
