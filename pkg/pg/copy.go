package pg

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Copy writes each chunk with one COPY. fill names the same columns for every
// item. Rows that Postgres refuses are rejects.
func Copy[T any](table string, fill func(item T, row *Row)) step.Writer[T, step.None] {
	return &copyWriter[T]{target: target{table: table}, fill: fill}
}

type copyWriter[T any] struct {
	target
	fill func(T, *Row)
	row  Row
}

// Buffers outlive a partition, so that the next need not grow its own.
var spareBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (w *copyWriter[T]) Write(ctx context.Context, tx pgx.Tx, items []T) error {
	if w.row.columns == nil {
		if err := w.learnColumns(ctx, tx, items[0]); err != nil {
			return err
		}
	}
	buf := spareBuffers.Get().(*[]byte) //nolint:errcheck // the pool holds nothing else
	w.row.buf = *buf
	defer func() { *buf, w.row.buf = w.row.buf, nil; spareBuffers.Put(buf) }()
	if err := w.encode(items); err != nil {
		return err
	}

	rows, copies, err := w.row.send(ctx, tx.Conn().PgConn(), w.statement())
	if err != nil {
		return w.refusal(err, copies*rowsPerCopy(len(items)))
	}
	if rows != int64(len(items)) {
		return fmt.Errorf("table %s took %d of %d rows: a trigger dropped the others", w.table, rows, len(items))
	}
	return w.pin(ctx, tx)
}

func (w *copyWriter[T]) statement() string {
	names := make([]string, len(w.row.columns))
	for i, c := range w.row.columns {
		names[i] = quote(c.name)
	}
	format := "binary"
	if w.row.asText {
		format = "text"
	}
	return fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT %s)", w.name, strings.Join(names, ", "), format)
}

// learnColumns finds out which columns fill writes, and their types.
func (w *copyWriter[T]) learnColumns(ctx context.Context, tx pgx.Tx, item T) error {
	named := Row{naming: true}
	if w.fill(item, &named); len(named.columns) == 0 {
		return errors.New("the fill function names no column")
	}
	names := make([]string, len(named.columns))
	for i, c := range named.columns {
		names[i] = c.name
	}
	oids, err := collect[uint32](ctx, tx, `
		SELECT coalesce(atttypid, 0) FROM unnest($2::text[]) WITH ORDINALITY AS wanted(name, n)
		LEFT JOIN pg_attribute ON attrelid = $1 AND attname = wanted.name AND attnum > 0 ORDER BY n`, w.oid, names)
	if err != nil {
		return err
	}
	for i, oid := range oids {
		if named.columns[i].oid = oid; oid == 0 {
			return fmt.Errorf("table %s has no column %q", w.table, names[i])
		}
	}
	w.row.columns = named.columns
	return nil
}

// rowsPerCopy cuts a chunk of long rows into several COPYs. In the binary format
// the server gathers up to 1,000 rows however long they are, at a cost that grows
// with the square of their number, and that only a much longer COPY earns back.
func rowsPerCopy(items int) int {
	if items > 4000 {
		return items
	}
	return 128
}

func (w *copyWriter[T]) encode(items []T) error {
	row := &w.row
	row.buf, row.copies, row.err = row.buf[:0], 0, nil
	i := 0
	for batch := range slices.Chunk(items, rowsPerCopy(len(items))) {
		if row.openFrame(); !row.asText {
			row.buf = append(row.buf, "PGCOPY\n\xff\r\n\x00"+"\x00\x00\x00\x00"+"\x00\x00\x00\x00"...)
		}
		for range batch {
			if row.next = 0; !row.asText {
				row.buf = binary.BigEndian.AppendUint16(row.buf, uint16(len(row.columns)))
			}
			switch w.fill(items[i], row); {
			case row.err != nil:
				return step.Suspect(i, row.err)
			case row.next != len(row.columns):
				return fmt.Errorf("every row must name the same columns, but one leaves out %q", row.columns[row.next].name)
			case row.mismatch:
				row.asText, row.mismatch = true, false
				return w.encode(items)
			case row.asText:
				row.buf = append(row.buf, '\n')
			}
			row.endRow()
			i++
		}
		if !row.asText {
			row.buf = append(row.buf, 0xff, 0xff)
		}
		row.endCopy()
	}
	return nil
}

// target is the table of a writer.
type target struct {
	relation
	table  string // as the job names it
	env    *step.Env
	pinned bool
}

// Open refuses a table that is not the one to which the step has committed rows.
func (t *target) Open(ctx context.Context, env *step.Env, _ step.None) (err error) {
	t.env = env
	if t.relation, err = find(ctx, env, env.DB, t.table); err != nil {
		return err
	}
	if _, t.pinned = env.Engine.Staged(flow.StageTable, t.table); t.pinned {
		return nil // the manager watches over staging tables
	}
	mark, err := env.Engine.Note(ctx, t.noteKey())
	if t.pinned = mark != ""; t.pinned && mark != t.mark {
		return step.Hint(fmt.Errorf("table %s was dropped, truncated or rewritten after this run wrote to it, so the run cannot go on from its checkpoint", t.name),
			"run the same command with --again to start from the beginning")
	}
	return err
}

// pin records, with the rows, which table they went to.
func (t *target) pin(ctx context.Context, tx pgx.Tx) error {
	if t.pinned {
		return nil
	}
	err := t.env.Engine.SetNote(ctx, tx, t.noteKey(), t.mark)
	t.pinned = err == nil
	return err
}

func (t *target) noteKey() string       { return t.env.Step + "/" + t.table }
func (t *target) Checkpoint() step.None { return step.None{} }
func (t *target) Close() error          { return nil }
