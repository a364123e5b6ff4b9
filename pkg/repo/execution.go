package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Status is the state of an execution, a step or a partition.
type Status string

// The statuses. Pending is a step that has not begun or a partition with no owner.
const (
	Pending   Status = "PENDING"
	Starting  Status = "STARTING"
	Started   Status = "STARTED"
	Stopping  Status = "STOPPING"
	Stopped   Status = "STOPPED"
	Failed    Status = "FAILED"
	Completed Status = "COMPLETED"
	Abandoned Status = "ABANDONED"
)

// StatusOf returns the status in which work ends with the given outcome.
func StatusOf(outcome error) Status {
	switch {
	case outcome == nil:
		return Completed
	case errors.Is(outcome, flow.ErrStopped):
		return Stopped
	}
	return Failed
}

// outcome is the reverse of StatusOf, for work that has ended.
func outcome(status Status, message, hint string) error {
	switch status {
	case Completed:
		return nil
	case Stopped:
		return flow.ErrStopped
	}
	if message == "" {
		message = "it was abandoned"
	}
	return flow.Hint(errors.New(message), hint)
}

// Execution is one attempt at an instance. Its JSON is what users see.
type Execution struct {
	ID         int64         `json:"id"`
	Instance   int64         `json:"instance"`
	Job        string        `json:"job"`
	Status     Status        `json:"status"`
	Params     flow.JSON     `json:"params"` // shared, so not to be changed
	Definition string        `json:"-"`
	Revision   string        `json:"-"`
	Inputs     []flow.Input  `json:"-"` // likewise
	Settings   flow.Settings `json:"-"`
	Outline    []string      `json:"-"`
	Flow       flow.Shape    `json:"-"`
	Targets    []string      `json:"targets"`
	// ManagedUntil is when its manager's lease lapses; nil if it has no live manager.
	ManagedUntil *time.Time `json:"-"`
	// Orphaned says that it is unfinished, and that its manager is gone.
	Orphaned  bool       `json:"orphaned"`
	Waiting   string     `json:"waiting,omitempty"`
	Error     string     `json:"error,omitempty"`
	Hint      string     `json:"hint,omitempty"`
	StartedAt time.Time  `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at"`
	Seconds   float64    `json:"seconds"`
}

// Live reports whether the execution has yet to end.
func (e *Execution) Live() bool { return e.EndedAt == nil }

// Outcome returns nil, flow.ErrStopped or the failure of an execution that has ended.
func (e *Execution) Outcome() error { return outcome(e.Status, e.Error, e.Hint) }

func (s *Store) executions(ctx context.Context, db querier, rest string, args ...any) ([]*Execution, error) {
	known := cmp.Or(s.lastBinding.Load(), &binding{})
	scan := func(row pgx.CollectableRow) (*Execution, error) {
		var e Execution
		var stamp string
		var inputs []byte
		if err := row.Scan(&stamp, (*[]byte)(&e.Params), &inputs, &e.ID, &e.Instance, &e.Job, &e.Status, &e.Definition, &e.Revision, &e.Settings,
			&e.Outline, &e.Flow, &e.Targets, &e.ManagedUntil, &e.Orphaned, &e.Waiting, &e.Error, &e.Hint, &e.StartedAt, &e.EndedAt, &e.Seconds); err != nil {
			return nil, err
		}
		return &e, s.readBinding(&e, known, stamp, inputs)
	}
	args = append(args, known.stamp)
	unknown := fmt.Sprintf(`e.stamp = '' OR e.stamp <> $%d`, len(args))
	return query(ctx, s, db, scan, `
		SELECT e.stamp, CASE WHEN `+unknown+` THEN e.params END, CASE WHEN `+unknown+` THEN e.inputs END,
			e.id, i.id, i.job, e.status, e.definition, i.revision, e.settings, i.outline, i.flow, i.targets, l.expires_at,
			l.token IS NULL AND e.ended_at IS NULL AND (e.status <> 'STARTING' OR e.started_at < clock_timestamp() - interval '5 s'),
			 e.waiting, e.error, e.hint, e.started_at, e.ended_at,
			extract(epoch FROM coalesce(e.ended_at, clock_timestamp()) - e.started_at)::float8
		FROM wr.execution e JOIN wr.instance i ON i.id = e.instance_id
		LEFT JOIN wr.lease l ON l.token = e.token AND l.expires_at > clock_timestamp() `+rest, args...)
}

// Execution returns one execution.
func (s *Store) Execution(ctx context.Context, id int64) (*Execution, error) {
	return s.execution(ctx, s.pool, id)
}

func (s *Store) execution(ctx context.Context, db querier, id int64) (*Execution, error) {
	found, err := s.executions(ctx, db, `WHERE e.id = $1`, id)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, flow.Refuse(flow.Hint(fmt.Errorf("run %d: there is no such run", id), "the list command shows the runs of this database"))
	}
	return found[0], nil
}

// Filter narrows a list of executions. A zero field matches all.
type Filter struct {
	Job      string
	Instance int64
	Status   Status
	Before   int64 // only ids below this one
	Limit    int
}

// Executions lists executions, newest first.
func (s *Store) Executions(ctx context.Context, f Filter) ([]*Execution, error) {
	return s.executions(ctx, s.pool, `
		WHERE NOT pruned AND $1 IN ('', i.job) AND $2 IN ('', e.status) AND $5::bigint IN (0, i.id)
			AND e.id < coalesce(nullif($3::bigint, 0), 9223372036854775807)
		ORDER BY e.id DESC LIMIT nullif($4::bigint, 0)`, f.Job, string(f.Status), f.Before, f.Limit, f.Instance)
}

// Rejected returns how many records each of some executions had set aside when its steps ended.
// As in a Report, that includes the earlier executions of its instance.
func (s *Store) Rejected(ctx context.Context, executions []int64) ([]int64, error) {
	return query(ctx, s, s.pool, pgx.RowTo[int64], `
		SELECT (SELECT coalesce(sum((totals->>'rejected')::bigint), 0)::bigint FROM (
			SELECT DISTINCT ON (se.name) totals FROM wr.execution e
			JOIN wr.execution earlier ON earlier.instance_id = e.instance_id AND earlier.id <= e.id
			JOIN wr.step_execution se ON se.execution_id = earlier.id
			WHERE e.id = wanted.id ORDER BY se.name, earlier.id DESC) steps)
		FROM unnest($1::bigint[]) WITH ORDINALITY AS wanted(id, n) ORDER BY n`, executions)
}

// Unmanaged lists the live executions of the given queues that have no manager, oldest first.
func (s *Store) Unmanaged(ctx context.Context, queues []string) ([]*Execution, error) {
	return s.executions(ctx, s.pool, `
		WHERE e.ended_at IS NULL AND l.token IS NULL AND CASE e.definition WHEN '' THEN i.job ELSE $2 END = ANY($1) ORDER BY e.id`,
		queues, flow.DefinedQueue)
}

// Explain stores why an execution that has no manager is not being taken up.
func (s *Store) Explain(ctx context.Context, id int64, why string) error {
	return s.quick(ctx, func(b *batch) {
		b.add(`UPDATE wr.execution SET waiting = $2
			WHERE id IN (SELECT id FROM wr.execution WHERE id = $1 AND ended_at IS NULL FOR NO KEY UPDATE SKIP LOCKED)`, id, storable(why))
	})
}

// ExecutionStatuses returns the statuses that an execution can have.
func ExecutionStatuses() []Status {
	return []Status{Starting, Started, Stopping, Stopped, Failed, Completed, Abandoned}
}
