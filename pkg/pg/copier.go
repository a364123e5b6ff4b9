package pg

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/step"
)

// copier gets encoded rows into some columns of a table.
type copier struct {
	target
	row Row
	// How many rows have been sifted, and how many of them were bad.
	sifted, refused int
}

// learn finds out how the columns must be written.
func (c *copier) learn(ctx context.Context, db querier, columns []column) error {
	if err := c.inspect(ctx, db, columns); err != nil {
		return err
	}
	c.row.columns, c.row.statement = columns, "COPY "+c.name+" ("+columnList(columns)+") FROM STDIN"
	return nil
}

func columnList(columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = quote(c.name)
	}
	return strings.Join(names, ", ")
}

// Buffers outlive a partition, so that the next need not grow its own.
var spareBuffers = sync.Pool{New: func() any { return new([]byte) }}

// borrowBuffer gives the wire a buffer, until giveBack is called.
func (c *copier) borrowBuffer() (giveBack func()) {
	buf := spareBuffers.Get().(*[]byte) //nolint:errcheck // the pool holds nothing else
	c.row.buf = *buf
	return func() { *buf, c.row.buf = c.row.buf, nil; spareBuffers.Put(buf) }
}

// appender puts the rows with these indexes on the wire.
type appender func(from, to int) error

// write stores count rows. Where there can be no COPY, appendLine is asked for each,
// in the text format.
func (c *copier) write(ctx context.Context, tx pgx.Tx, count int, appendRows appender, appendLine func(i int) error) (err error) {
	defer c.borrowBuffer()()
	var stored int64
	if c.insertOnly {
		stored, err = c.insert(ctx, tx, count, appendLine)
	} else {
		stored, err = c.copy(ctx, tx, count, appendRows)
	}
	if err != nil {
		return err
	}
	if stored < int64(count) {
		return c.dropped()
	}
	return c.pin(ctx, tx)
}

func (c *copier) dropped() error {
	return step.Reject(fmt.Errorf("a trigger or rule on %s dropped the row", c.table))
}

func (c *copier) copy(ctx context.Context, tx pgx.Tx, count int, appendRows appender) (int64, error) {
	w := &c.row.wire
	w.reset()
	w.most = c.rowsPerCopy(count)
	if err := appendRows(0, count); err != nil {
		return 0, err
	}
	if w.endCopy(); c.deferrable {
		w.sql = append(append(w.sql, checkDeferred...), ';')
	}
	w.sql = append(w.sql, c.env.Engine.Witness...)
	stored, done, err := w.send(ctx, tx.Conn().PgConn())
	if err != nil {
		return 0, c.refusal(err, w.starts[min(done, len(w.starts)-1)])
	}
	return stored, nil
}

// rowsPerCopy cuts a short chunk into several COPYs. In the binary format
// the server gathers up to 1,000 rows however long they are, at a cost that grows
// with the square of their number, and that only a much longer COPY earns back.
func (c *copier) rowsPerCopy(count int) int {
	if count > 4000 || c.selfReferring { // a row may refer to a later one of its statement
		return count
	}
	return 160
}

var copyUnescaper = strings.NewReplacer(`\\`, `\`, `\t`, "\t", `\n`, "\n", `\r`, "\r")

// insert gives the server the same texts as a COPY would, as parameters.
func (c *copier) insert(ctx context.Context, tx pgx.Tx, count int, appendLine func(i int) error) (int64, error) {
	row := &c.row
	places := make([]string, len(row.columns))
	for i := range places {
		places[i] = fmt.Sprint("$", i+1)
	}
	sql := fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s)", c.name, columnList(row.columns), strings.Join(places, ", "))
	var batch pgx.Batch
	for i := range count {
		row.reset()
		if err := appendLine(i); err != nil {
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
	stored, failed, err := sendBatch(ctx, tx, &batch, c.deferrable)
	if err != nil {
		return 0, step.Suspect(failed, c.refusal(err, 0))
	}
	return stored, nil
}
