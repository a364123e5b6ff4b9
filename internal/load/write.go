package load

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

// writer copies the rows of one partition to the table, or to its staging table.
type writer struct {
	*loader
	tableName string
	env       *step.Env
	preparer  preparer
	stage     staging
	group     []record
}

func (w *writer) Open(ctx context.Context, env *step.Env, _ step.None) error {
	t, err := destination(ctx, env, w.tableName)
	if err != nil {
		return err
	}
	w.env, w.stage = env, t.stage
	p := &w.preparer
	p.converter, p.table, p.shapes, p.constant = newConverter(&w.Spec), t, map[string]*shape{}, nil
	if len(t.columns) > 0 {
		if err := w.fit(t, nil); err != nil {
			return err
		}
		if w.Mode == Upsert {
			p.keys, _ = t.keys(w.Key) // fit has found them
		}
	}
	p.decoder = newDecoder(&w.Spec, t)
	p.decoder.cells = make([]cell, len(t.columns))
	return nil
}

func (w *writer) Write(ctx context.Context, tx pgx.Tx, rows []record) error {
	if w.TimeZone != "" {
		if _, err := tx.Exec(ctx, `SELECT set_config('TimeZone', $1, true)`, w.TimeZone); err != nil {
			return flow.FromDB(err)
		}
	}
	var shapes []*shape
	for i := range rows {
		if s := rows[i].shape; (i == 0 || s != rows[i-1].shape) && !slices.Contains(shapes, s) {
			shapes = append(shapes, s)
		}
	}
	for _, s := range shapes {
		group := rows
		if len(shapes) > 1 {
			w.group = slices.DeleteFunc(append(w.group[:0], rows...), func(r record) bool { return r.shape != s })
			group = w.group
		}
		if err := w.copy(ctx, tx, s, group); err != nil {
			return err
		}
	}
	return w.probe(ctx, tx, rows)
}

func (w *writer) copy(ctx context.Context, tx pgx.Tx, s *shape, rows []record) error {
	if s.copier == nil {
		texts, positioned := make([][]byte, len(s.names)), w.stage.Positioned
		copier := pg.Copy(w.tableName, func(r record, row *pg.Row) {
			r.unpack(texts)
			if row.Texts(s.names, texts); positioned {
				row.Int64(atColumn, r.position())
			}
		})
		if err := copier.Open(ctx, w.env, step.None{}); err != nil {
			return err
		}
		s.copier = copier
	}
	return s.copier.Write(ctx, tx, rows)
}

// probe rejects the first of rows that the table itself would refuse.
func (w *writer) probe(ctx context.Context, tx pgx.Tx, rows []record) error {
	for _, p := range w.stage.Probes {
		var at int64
		var values string
		// Planned each time, since the staging table grows from nothing.
		err := tx.QueryRow(ctx, p.query(w.stage.location), pgx.QueryExecModeExec, rows[0].position(), rows[len(rows)-1].position()).Scan(&at, &values)
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			continue
		case isDataError(err):
			return step.Reject(err)
		case err != nil:
			return flow.FromDB(err)
		}
		return step.Suspect(slices.IndexFunc(rows, func(r record) bool { return r.position() == at }), step.Reject(errors.New(p.Reason+": "+values)))
	}
	return nil
}

func (w *writer) Checkpoint() step.None { return step.None{} }
func (w *writer) Close() error          { return nil }
