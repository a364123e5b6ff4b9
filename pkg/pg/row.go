package pg

import (
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"time"
	"unsafe"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/pkg/step"
)

// Row appends typed values straight to the COPY buffer; nothing is boxed. A value
// may go to a column of any type that can read it as text, so that Text serves
// for dates, numerics, JSON, arrays and enums too.
type Row struct {
	wire
	columns []column
	next    int  // the column that the next value is for
	naming  bool // this pass only collects the names of the columns
	// asText says that rows go in COPY's text format. Each write uses the binary
	// one until a row holds a value that we cannot encode exactly: a mismatch.
	asText   bool
	mismatch bool
	err      error

	types   *pgtype.Map
	scratch []byte
}

type column struct {
	name string
	oid  uint32 // of a type with the same binary form: a domain's base, text for an enum
}

// begin starts the value of a column, and returns its type; ok is false if the
// value is not to be written.
func (r *Row) begin(name string) (oid uint32, ok bool) {
	if r.next >= len(r.columns) || r.columns[r.next].name != name {
		r.unexpected(name)
		return 0, false
	}
	if r.asText && r.next > 0 {
		r.buf = append(r.buf, '\t')
	}
	r.next++
	return r.columns[r.next-1].oid, true
}

func (r *Row) unexpected(name string) {
	if r.naming {
		r.columns = append(r.columns, column{name: name})
		r.next++
	} else if r.err == nil {
		r.err = fmt.Errorf("every row must name the same columns in the same order, but column %d is now %q", r.next+1, name)
	}
}

// put writes the value that begin started, from its text.
func (r *Row) put(oid uint32, text string) {
	var ok bool
	if r.asText {
		r.buf = appendEscaped(r.buf, text)
	} else if r.buf, ok = appendPlain(r.buf, oid, text, noLimit); !ok {
		r.mismatch = true
	}
}

// putScratch is put for a text that was appended to r.scratch[:0].
func (r *Row) putScratch(oid uint32, text []byte) {
	r.scratch = text
	r.put(oid, view(text))
}

func (r *Row) putNull() {
	if r.asText {
		r.buf = append(r.buf, `\N`...)
	} else {
		r.buf = appendLength(r.buf, -1)
	}
}

// view is b as a string, for a call that does not keep it.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendEscaped(dst []byte, v string) []byte {
	from := 0
	for i := range len(v) {
		if escape := copyEscapes[v[i]]; escape != 0 {
			dst = append(append(dst, v[from:i]...), '\\', escape)
			from = i + 1
		}
	}
	return append(dst, v[from:]...)
}

// Null writes NULL.
func (r *Row) Null(column string) {
	if _, ok := r.begin(column); ok {
		r.putNull()
	}
}

// Text writes a string, which the column's type reads as it would in SQL. Numbers,
// booleans, UUIDs and ISO dates and times in their usual forms are the fastest.
func (r *Row) Text(column, v string) {
	if oid, ok := r.begin(column); ok {
		r.put(oid, v)
	}
}

// TextBytes writes v as a string. A nil v is the empty string.
func (r *Row) TextBytes(column string, v []byte) { r.Text(column, view(v)) }

// TextOrNull is like TextBytes, but a nil v is NULL.
func (r *Row) TextOrNull(column string, v []byte) {
	if v == nil {
		r.Null(column)
	} else {
		r.Text(column, view(v))
	}
}

// Int64 writes an integer. One that its column cannot hold rejects the item.
func (r *Row) Int64(column string, v int64) {
	oid, ok := r.begin(column)
	if !ok {
		return
	}
	if !r.asText {
		if r.buf, ok = appendInteger(r.buf, oid, v); ok {
			return
		}
	}
	r.putScratch(oid, strconv.AppendInt(r.scratch[:0], v, 10))
}

// Float64 writes a floating-point number.
func (r *Row) Float64(column string, v float64) { r.float(column, v, 64) }

func (r *Row) float(column string, v float64, bits int) {
	switch oid, ok := r.begin(column); {
	case !ok:
	case !r.asText && oid == pgtype.Float8OID && bits == 64:
		r.buf = append8(r.buf, math.Float64bits(v))
	case math.Abs(v) >= 1e-6 && math.Abs(v) < 1e21:
		r.putScratch(oid, strconv.AppendFloat(r.scratch[:0], v, 'f', -1, bits))
	default:
		r.putScratch(oid, strconv.AppendFloat(r.scratch[:0], v, 'g', -1, bits))
	}
}

// Bool writes a boolean.
func (r *Row) Bool(column string, v bool) { r.Text(column, strconv.FormatBool(v)) }

// Time writes an instant, to the microsecond. A column without a time zone gets
// the date and time that v has in its own zone.
func (r *Row) Time(column string, v time.Time) {
	oid, ok := r.begin(column)
	if !ok {
		return
	}
	const year1, year10000 = -62_135_596_800, 253_402_300_800 // in Unix seconds
	seconds := v.Unix()
	if oid != pgtype.TimestamptzOID {
		_, offset := v.Zone()
		seconds += int64(offset)
	}
	switch direct := !r.asText && seconds >= year1 && seconds < year10000; {
	case direct && (oid == pgtype.TimestamptzOID || oid == pgtype.TimestampOID):
		r.buf = append8(r.buf, uint64((seconds-postgresEpoch)*1e6+int64(v.Nanosecond()/1e3)))
	case direct && oid == pgtype.DateOID:
		r.buf = append4(r.buf, uint32((seconds-year1)/secondsPerDay-(postgresEpoch-year1)/secondsPerDay))
	case v.Year() < 1:
		r.putScratch(oid, v.AppendFormat(fmt.Appendf(r.scratch[:0], "%04d", 1-v.Year()), "-01-02 15:04:05.999999-07:00:00 BC"))
	default:
		r.putScratch(oid, v.AppendFormat(r.scratch[:0], "2006-01-02 15:04:05.999999-07:00:00"))
	}
}

// Bytes writes binary data to a bytea column.
func (r *Row) Bytes(column string, v []byte) {
	switch oid, ok := r.begin(column); {
	case !ok:
	case oid != pgtype.ByteaOID:
		r.err = fmt.Errorf("column %q is not bytea; write text with TextBytes", column)
	case r.asText:
		r.buf = hex.AppendEncode(append(r.buf, `\\x`...), v)
	default:
		r.buf = append(appendLength(r.buf, len(v)), v...)
	}
}

// Value writes anything that pgx can, such as a slice to an array, a struct to a
// JSON column or a driver.Valuer. It is slower than the other methods, and a
// value that does not suit its column rejects the item.
func (r *Row) Value(column string, v any) {
	oid, ok := r.begin(column)
	if !ok {
		return
	}
	if r.scratch == nil {
		r.scratch = []byte{} // pgx returns nil for NULL, and so would for an empty text
	}
	switch text, err := r.types.Encode(oid, pgtype.TextFormatCode, v, r.scratch[:0]); {
	case err != nil:
		r.err = step.Reject(fmt.Errorf("column %q: %w", column, err))
	case text == nil:
		r.putNull()
	default:
		r.putScratch(oid, text)
	}
}
