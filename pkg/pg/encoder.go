package pg

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/step"
)

// Encoder is [Copy] in two halves, for rows that arrive as texts. A processor calls
// Encode while a record is still in the cache, and the writer has only to send the
// result. The two may run at the same time, but neither alongside itself.
type Encoder struct {
	copier  copier
	columns []column
	limits  []int // for a caller that has none
	buf     []byte
	asText  int // how many more rows go in the text format
}

// Encoded is a row, or a [Bundle] of them, for the Encoder that made it. It is valid until its chunk commits.
type Encoded struct {
	// A chunk holds and passes on many, which costs least if each fits in two words.
	start  *byte
	size   uint32
	rows   uint16
	isText bool
}

func (e Encoded) bytes() []byte { return unsafe.Slice(e.start, e.size) }

// textRun keeps a row that needs the text format from costing a COPY of its own.
const textRun = 2000

// NewEncoder returns an Encoder for some columns of a table.
func NewEncoder(ctx context.Context, env *step.Env, table string, columns []string) (*Encoder, error) {
	if len(columns) == 0 {
		return nil, errors.New("an Encoder needs at least one column")
	}
	e := &Encoder{copier: copier{target: target{table: table}}}
	for _, name := range columns {
		e.columns, e.limits = append(e.columns, column{name: name}), append(e.limits, noLimit)
	}
	if err := e.copier.Open(ctx, env, step.None{}); err != nil {
		return nil, err
	}
	return e, e.copier.learn(ctx, env.DB, e.columns)
}

// Review has a say in the texts whose meaning would otherwise be left to the server:
// all but strings, and numbers, booleans, UUIDs, JSON and ISO dates and times in their
// usual forms. It may be asked about those too, and twice about one.
type Review struct {
	// Limits holds for each column the most digits after a point, or bytes of a
	// varchar or char, that pass unseen.
	Limits []int
	// Text returns what to write to the column with this index.
	Text func(ctx context.Context, column int) ([]byte, error)
}

// Encode makes a row of one text for each column, as [Row.TextOrNull] takes it.
// review may be nil.
func (e *Encoder) Encode(ctx context.Context, texts [][]byte, review *Review) (Encoded, error) {
	buf, isText, err := e.appendRow(ctx, e.buf[:0], texts, review)
	if err != nil {
		return Encoded{}, err
	}
	if cap(buf) <= frameBytes { // a caller may have thousands of Encoders
		e.buf = buf
	}
	return keep(ctx, buf, 1, isText), nil
}

func keep(ctx context.Context, buf []byte, rows int, isText bool) Encoded {
	return Encoded{&step.Keep(ctx, buf)[0], uint32(len(buf)), uint16(rows), isText}
}

func (e *Encoder) appendRow(ctx context.Context, dst []byte, texts [][]byte, review *Review) (buf []byte, isText bool, err error) {
	if len(texts) != len(e.columns) {
		return nil, false, step.Reject(fmt.Errorf("%d values for %d columns", len(texts), len(e.columns)))
	}
	// A row may refer to a later one only within a statement, and so in one format.
	if e.asText == 0 && !e.copier.insertOnly && !e.copier.selfReferring && !e.copier.textOnly {
		if buf, err = e.appendBinary(ctx, dst, texts, review); buf == nil && err == nil {
			e.asText = textRun
		}
	}
	if isText = buf == nil && err == nil; isText {
		e.asText = max(e.asText-1, 0)
		buf, err = appendTextRow(ctx, dst, texts, review)
	}
	if len(buf) >= 1<<30 {
		err = step.Reject(errors.New("the row is longer than the 1 GiB that Postgres takes"))
	}
	return buf, isText, err
}

// appendBinary returns nil if the row needs the text format.
func (e *Encoder) appendBinary(ctx context.Context, buf []byte, texts [][]byte, review *Review) (_ []byte, err error) {
	columns, limits := e.columns[:len(texts)], e.limits
	if review != nil {
		limits = review.Limits
	}
	buf = binary.BigEndian.AppendUint16(buf, uint16(len(texts)))
	var ok bool
	for i, text := range texts {
		before := len(buf)
		if text == nil {
			buf = appendLength(buf, -1)
			continue
		}
		if buf, ok = appendPlain(buf, columns[i].oid, view(text), limits[i]); ok {
			continue
		}
		if review == nil {
			return nil, nil
		}
		if text, err = review.Text(ctx, i); err != nil {
			return nil, err
		} else if text == nil {
			buf = appendLength(buf[:before], -1)
		} else if buf, ok = appendPlain(buf[:before], columns[i].oid, view(text), noLimit); !ok {
			return nil, nil
		}
	}
	return buf, nil
}

func appendTextRow(ctx context.Context, buf []byte, texts [][]byte, review *Review) (_ []byte, err error) {
	for i, text := range texts {
		if text != nil && review != nil {
			if text, err = review.Text(ctx, i); err != nil {
				return nil, err
			}
		}
		if text == nil {
			buf = append(buf, `\N`...)
		} else {
			buf = appendEscaped(buf, view(text))
		}
		buf = append(buf, '\t')
	}
	buf[len(buf)-1] = '\n'
	return buf, nil
}

// Write stores rows as the writer of [Copy] does.
func (e *Encoder) Write(ctx context.Context, tx pgx.Tx, rows []Encoded) error {
	count := 0
	for i := range rows {
		count += int(rows[i].rows)
	}
	whole := func(int, int) error { return e.appender(rows)(0, len(rows)) }
	return e.copier.write(ctx, tx, count, whole, func(i int) error {
		e.copier.row.buf = append(e.copier.row.buf, rows[i].bytes()...)
		return nil
	})
}

// Sift is that of [step.Sifter]. It takes no bundles.
func (e *Encoder) Sift(ctx context.Context, tx pgx.Tx, rows []Encoded, room int) ([]step.Refusal, error) {
	return e.copier.sift(ctx, tx, len(rows), room, e.appender(rows))
}

func (e *Encoder) appender(rows []Encoded) appender {
	return func(from, to int) error {
		e.copier.row.splice(rows, from, to)
		return nil
	}
}
