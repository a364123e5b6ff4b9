package pg

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"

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
	return &copyWriter[T]{target: target{table: table}, fill: fill}
}

type copyWriter[T any] struct {
	target
	fill func(T, *Row)
	row  Row

	binarySQL, textSQL string
	starts             []int // the index of the first item of each COPY in row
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
	w.row.buf, w.row.types = (*buf)[:0], tx.Conn().TypeMap()
	defer func() { *buf, w.row.buf = w.row.buf, nil; spareBuffers.Put(buf) }()

	write := w.copy
	if w.insertOnly {
		write = w.insert
	}
	rows, err := write(ctx, tx, items)
	if err != nil {
		return err
	}
	if rows < int64(len(items)) {
		return step.Reject(fmt.Errorf("a trigger or rule on %s dropped the row", w.table))
	}
	return w.pin(ctx, tx)
}

func (w *copyWriter[T]) copy(ctx context.Context, tx pgx.Tx, items []T) (int64, error) {
	if err := w.encode(items); err != nil {
		return 0, err
	}
	if w.deferrable {
		w.row.sql = append(w.row.sql, checkDeferred...)
	}
	rows, done, err := w.row.send(ctx, tx.Conn().PgConn())
	if err != nil {
		return 0, w.refusal(err, w.starts[min(done, len(w.starts)-1)])
	}
	return rows, nil
}

// learnColumns finds out which columns fill writes, and their types.
func (w *copyWriter[T]) learnColumns(ctx context.Context, tx pgx.Tx, item T) (err error) {
	named := Row{naming: true}
	if w.fill(item, &named); len(named.columns) == 0 {
		return errors.New("the fill function names no column")
	}
	if err := w.inspect(ctx, tx, named.columns); err != nil {
		return err
	}
	w.row.columns = named.columns
	head := "COPY " + w.name + " (" + columnList(named.columns) + ") FROM STDIN"
	w.binarySQL, w.textSQL = head+" (FORMAT binary);", head+";"
	return nil
}

func columnList(columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = quote(c.name)
	}
	return strings.Join(names, ", ")
}

// rowsPerCopy cuts a chunk of long rows into several COPYs. In the binary format
// the server gathers up to 1,000 rows however long they are, at a cost that grows
// with the square of their number, and that only a much longer COPY earns back.
// Many columns make a COPY dearer to start.
func rowsPerCopy(items, columns int) int {
	if items > 4000 {
		return items
	}
	return max(128, 4*columns)
}

// leastCopyBytes keeps short rows together, for which a further COPY only costs time.
const leastCopyBytes = 64 << 10

// encode turns items into COPYs: binary ones up to the first row that needs the
// text format, and text from there on, so that only this row is encoded twice.
func (w *copyWriter[T]) encode(items []T) error {
	row := &w.row
	row.buf, row.sql, row.asText, w.starts = row.buf[:0], row.sql[:0], false, w.starts[:0]
	limit := rowsPerCopy(len(items), len(row.columns))
	if w.selfReferring {
		limit = len(items) // a row may refer to a later one of its statement
	}
	for next := 0; next < len(items); {
		first, start := next, len(row.buf)
		if row.openFrame(); !row.asText {
			row.buf = append(row.buf, "PGCOPY\n\xff\r\n\x00"+"\x00\x00\x00\x00"+"\x00\x00\x00\x00"...)
		}
		for ; next < len(items) && (next-first < limit || len(row.buf)-start < leastCopyBytes); next++ {
			before := len(row.buf)
			if err := w.encodeRow(items, next); err != nil {
				return err
			}
			if row.mismatch {
				row.buf = row.buf[:before]
				break
			}
			row.endRow()
		}
		switch {
		case row.mismatch && (next == first || w.selfReferring):
			row.buf, next, row.asText = row.buf[:start], first, true
			continue
		case row.asText:
			row.endCopy(w.textSQL)
		default:
			row.buf, row.asText = append(row.buf, 0xff, 0xff), row.mismatch
			row.endCopy(w.binarySQL)
		}
		w.starts = append(w.starts, first)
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

var copyUnescaper = strings.NewReplacer(`\\`, `\`, `\t`, "\t", `\n`, "\n", `\r`, "\r")

// insert gives the server the same texts as a COPY would, as parameters.
func (w *copyWriter[T]) insert(ctx context.Context, tx pgx.Tx, items []T) (int64, error) {
	row := &w.row
	places := make([]string, len(row.columns))
	for i := range places {
		places[i] = fmt.Sprint("$", i+1)
	}
	sql := fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s)", w.name, columnList(row.columns), strings.Join(places, ", "))
	var batch pgx.Batch
	for i := range items {
		row.buf, row.asText = row.buf[:0], true
		if err := w.encodeRow(items, i); err != nil {
			return 0, err
		}
		args := make([]any, len(places))
		for n, text := range strings.Split(string(row.buf[:len(row.buf)-1]), "\t") {
			if text != `\N` {
				args[n] = copyUnescaper.Replace(text)
			}
		}
		batch.Queue(sql, args...)
	}
	rows, failed, err := sendBatch(ctx, tx, &batch, w.deferrable)
	if err != nil {
		return 0, step.Suspect(failed, w.refusal(err, 0))
	}
	return rows, nil
}
