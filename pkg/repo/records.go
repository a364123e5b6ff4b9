package repo

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Records is what one instance has stored. It implements flow.Records.
type Records struct {
	store    *Store
	instance int64
}

// Records returns the records of an instance.
func (s *Store) Records(instance int64) Records { return Records{s, instance} }

// Counts returns the committed totals of a step.
func (r Records) Counts(ctx context.Context, step string) (flow.Counts, error) {
	counts, err := query(ctx, r.store, r.store.pool, pgx.RowTo[flow.Counts], `
		SELECT (`+totalsOf("(SELECT id FROM wr.step WHERE instance_id = $1 AND name = $2)")+`)
		FROM wr.instance WHERE id = $1 AND $2 = ANY(outline)`, r.instance, step)
	if err != nil {
		return flow.Counts{}, err
	}
	if len(counts) == 0 {
		return flow.Counts{}, fmt.Errorf("this run has no step %q", step)
	}
	return counts[0], nil
}

// Results returns every result stored under name, in the order of the plan.
func (r Records) Results(ctx context.Context, name string) ([]flow.JSON, error) {
	all, err := query(ctx, r.store, r.store.pool, pgx.RowTo[map[string]flow.JSON], `
		SELECT results FROM wr.step s JOIN wr.partition p ON p.step_id = s.id
		WHERE instance_id = $1 AND p.status = 'COMPLETED' AND results IS NOT NULL ORDER BY s.id, number`, r.instance)
	var named []flow.JSON
	for _, results := range all {
		if value, ok := results[name]; ok {
			named = append(named, value)
		}
	}
	return named, err
}

// Note returns what SetNote stored under key, or "".
func (r Records) Note(ctx context.Context, key string) (string, error) {
	values, err := query(ctx, r.store, r.store.pool, pgx.RowTo[string], `SELECT value FROM wr.note WHERE instance_id = $1 AND key = $2`, r.instance, key)
	if len(values) == 0 {
		return "", err
	}
	return values[0], nil
}

// OpenNotes returns, by key, the notes STEP/PREFIX... of the steps that are not complete.
func (r Records) OpenNotes(ctx context.Context, prefix string) (map[string]string, error) {
	notes, err := query(ctx, r.store, r.store.pool, pgx.RowTo[map[string]string], `
		SELECT json_object_agg(key, value) FROM wr.note JOIN wr.step s USING (instance_id)
		WHERE instance_id = $1 AND starts_with(key, s.name || '/' || $2) AND NOT EXISTS (
			SELECT FROM wr.step_execution WHERE execution_id = s.execution_id AND name = s.name AND status = 'COMPLETED')`, r.instance, prefix)
	if err != nil {
		return nil, err
	}
	return notes[0], nil
}

// SetNote stores value with tx, unless key already has one.
func (r Records) SetNote(ctx context.Context, tx pgx.Tx, key, value string) error {
	_, err := r.AddNote(ctx, tx, key, value)
	return err
}

const insertNote = `INSERT INTO wr.note VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`

// AddNote is SetNote, and reports whether key had no value.
func (r Records) AddNote(ctx context.Context, tx pgx.Tx, key, value string) (bool, error) {
	tag, err := tx.Exec(ctx, r.store.sql(insertNote), r.instance, key, value)
	return tag.RowsAffected() == 1, flow.FromDB(err)
}

// KeepNote is SetNote, and reports whether an older transaction has committed the note.
func (r Records) KeepNote(ctx context.Context, tx pgx.Tx, key, value string) (committed bool, err error) {
	err = tx.QueryRow(ctx, r.store.sql(`WITH added AS (`+insertNote+`)
		SELECT EXISTS (SELECT FROM wr.note WHERE instance_id = $1 AND key = $2 AND age(xmin) > 0)`), r.instance, key, value).Scan(&committed)
	return committed, flow.FromDB(err)
}

// StoreNote is SetNote with a commit of its own.
func (r Records) StoreNote(ctx context.Context, key, value string) error {
	_, err := r.store.pool.Exec(ctx, r.store.sql(insertNote), r.instance, key, value)
	return flow.FromDB(err)
}

// WitnessOf returns a statement that records the transaction or subtransaction in which it runs as one of a step's.
func (r Records) WitnessOf(ctx context.Context, step string) (string, error) {
	var id int64
	err := r.store.pool.QueryRow(ctx, r.store.sql(`SELECT id FROM wr.step WHERE instance_id = $1 AND name = $2`), r.instance, step).Scan(&id)
	return fmt.Sprintf("%s VALUES (%d);", r.store.sql(`INSERT INTO wr.witness`), id), flow.FromDB(err)
}

// Witnessed returns the ids of the transactions and subtransactions of a step that were recorded, and committed.
func (r Records) Witnessed(ctx context.Context, step string) ([]uint32, error) {
	return query(ctx, r.store, r.store.pool, pgx.RowTo[uint32], `
		SELECT w.xmin FROM wr.witness w JOIN wr.step s ON s.id = step_id WHERE instance_id = $1 AND name = $2`, r.instance, step)
}

// Stages returns the staging areas that the instance is writing to.
func (r Records) Stages(ctx context.Context) ([]flow.Stage, error) {
	stages, err := query(ctx, r.store, r.store.pool, pgx.RowTo[[]flow.Stage], `SELECT stages FROM wr.staging WHERE instance_id = $1 AND NOT spent`, r.instance)
	return slices.Concat(stages...), err
}

// Engine returns what Windrow's own readers, writers and outputs need of an
// execution, for code that runs under the given token.
func (s *Store) Engine(e *Execution, token string, source flow.Source, stages []flow.Stage) *flow.Engine {
	return &flow.Engine{
		Records: s.Records(e.Instance), Source: source, Settings: e.Settings, Inputs: e.Inputs, Stages: stages,
		Stamp: fmt.Sprintf("%s_%d", s.deployment, e.Instance), Token: token, Tag: s.Tag(token),
	}
}
