package load

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

// writer copies the rows of one partition to the table, or to its staging table.
type writer struct {
	*loader
	tableName string
	preparer  preparer
	stage     staging
	group     []pg.Encoded
}

func (w *writer) Open(ctx context.Context, env *step.Env, _ step.None) error {
	t, err := destination(ctx, env, w.tableName)
	if err != nil {
		return err
	}
	w.stage = t.stage
	if err := witness(ctx, env.Engine, w.name); err != nil {
		return err
	}
	p := &w.preparer
	*p = preparer{converter: newConverter(&w.Spec), env: env, table: t, shapes: map[string]*shape{}}
	p.shortcuts.byLayout = map[string]*shortcut{}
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
	p.utc, err = w.readsInUTC(ctx, env.DB, t)
	return err
}

func (w *writer) Write(ctx context.Context, tx pgx.Tx, rows []row) error {
	if err := w.copy(ctx, tx, rows); err != nil {
		return err
	}
	refused, err := w.stage.weed(ctx, tx, rows)
	if len(refused) > 0 {
		return step.Suspect(refused[0].Index, refused[0].Err)
	}
	return err
}

func (w *writer) copy(ctx context.Context, tx pgx.Tx, rows []row) error {
	if err := w.setZone(ctx, tx); err != nil {
		return err
	}
	for _, s := range shapesOf(rows) {
		if err := s.encoder.Write(ctx, tx, w.gather(rows, s)); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) Sift(ctx context.Context, tx pgx.Tx, rows []row, room int) ([]step.Refusal, error) {
	// If staging itself refuses a row, the engine searches: the row that it clashes with may be one that a probe refuses.
	if len(w.stage.Probes) > 0 {
		if err := w.copy(ctx, tx, rows); err != nil {
			return nil, err
		}
		return w.stage.weed(ctx, tx, rows)
	}
	shapes := shapesOf(rows)
	if len(shapes) > 1 {
		return nil, errors.ErrUnsupported
	}
	if err := w.setZone(ctx, tx); err != nil {
		return nil, err
	}
	return shapes[0].encoder.Sift(ctx, tx, w.gather(rows, shapes[0]), room)
}

func shapesOf(rows []row) (shapes []*shape) {
	for i := range rows {
		if s := rows[i].shape; (i == 0 || s != rows[i-1].shape) && !slices.Contains(shapes, s) {
			shapes = append(shapes, s)
		}
	}
	return shapes
}

// gather returns the rows that have one shape, until it is called again.
func (w *writer) gather(rows []row, s *shape) []pg.Encoded {
	w.group = slices.Grow(w.group[:0], len(rows))
	for i := range rows {
		if rows[i].shape == s {
			w.group = append(w.group, rows[i].Encoded)
		}
	}
	return w.group
}

func (w *writer) Checkpoint() step.None { return step.None{} }
func (w *writer) Close() error          { return nil }
