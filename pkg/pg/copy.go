package pg

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/step"
)

// Copy writes each chunk with COPY, or with INSERT where Postgres allows no COPY:
// to a view, and under row-level security. fill names the same columns for every
// item, and may be called more than once for one.
//
// Rows that Postgres refuses, or that a trigger drops, are rejects. Deferred
// constraints are checked with each write, so that they too reject single rows.
func Copy[T any](table string, fill func(item T, row *Row)) step.Writer[T, step.None] {
	return &copyWriter[T]{copier: copier{target: target{table: table}}, fill: fill}
}

type copyWriter[T any] struct {
	copier
	fill func(T, *Row)
}

func (w *copyWriter[T]) Write(ctx context.Context, tx pgx.Tx, items []T) error {
	appendRows, err := w.appender(ctx, tx, items)
	if err != nil {
		return err
	}
	return w.write(ctx, tx, len(items), appendRows, func(i int) error {
		w.row.asText = true
		return w.encodeRow(items, i)
	})
}

func (w *copyWriter[T]) Sift(ctx context.Context, tx pgx.Tx, items []T, room int) ([]step.Refusal, error) {
	appendRows, err := w.appender(ctx, tx, items)
	if err != nil {
		return nil, err
	}
	return w.sift(ctx, tx, len(items), room, appendRows)
}

// appender learns from the first item which columns fill writes, if that is not known yet.
func (w *copyWriter[T]) appender(ctx context.Context, tx pgx.Tx, items []T) (appender, error) {
	if w.row.columns == nil {
		named := Row{naming: true}
		if w.fill(items[0], &named); len(named.columns) == 0 {
			return nil, errors.New("the fill function names no column")
		}
		if err := w.learn(ctx, tx, named.columns); err != nil {
			return nil, err
		}
	}
	w.row.types = tx.Conn().TypeMap()
	return func(from, to int) error { return w.encode(items[:to], from) }, nil
}

// encode uses the binary format up to the first row that needs text, and text from
// there on, so that only this row is encoded twice.
func (w *copyWriter[T]) encode(items []T, from int) error {
	row := &w.row
	row.asText = w.textOnly
	for i := from; i < len(items); {
		row.beginRow(i, row.asText)
		before := len(row.buf)
		switch err := w.encodeRow(items, i); {
		case err != nil:
			return err
		case !row.mismatch:
			i++
		case w.selfReferring: // all must go in one statement
			row.reset()
			i, row.asText = 0, true
		default:
			row.buf, row.asText = row.buf[:before], true
		}
	}
	return nil
}

func (w *copyWriter[T]) encodeRow(items []T, i int) error {
	row := &w.row
	if row.next, row.mismatch, row.err = 0, false, nil; !row.asText {
		row.buf = binary.BigEndian.AppendUint16(row.buf, uint16(len(row.columns)))
	}
	switch w.fill(items[i], row); {
	case row.err != nil:
		return step.Suspect(i, row.err)
	case row.next != len(row.columns):
		return fmt.Errorf("every row must name the same columns, but one leaves out %q", row.columns[row.next].name)
	case row.asText:
		row.buf = append(row.buf, '\n')
	}
	return nil
}
