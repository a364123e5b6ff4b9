package pg

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"time"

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
	// asText says that the buffer is in COPY's text format. The binary one is used
	// until a value meets a column whose type we do not encode exactly.
	asText   bool
	mismatch bool
	err      error
}

type column struct {
	name string
	oid  uint32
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

func (r *Row) length(n int) { r.buf = binary.BigEndian.AppendUint32(r.buf, uint32(n)) }

// Null writes NULL.
func (r *Row) Null(column string) {
	if _, ok := r.begin(column); ok && r.asText {
		r.buf = append(r.buf, `\N`...)
	} else if ok {
		r.length(-1)
	}
}

// Text writes a string.
func (r *Row) Text(column, v string) { appendText(r, column, v) }

// TextBytes writes v as a string. A nil v is the empty string.
func (r *Row) TextBytes(column string, v []byte) { appendText(r, column, v) }

// TextOrNull is like TextBytes, but a nil v is NULL.
func (r *Row) TextOrNull(column string, v []byte) {
	if v == nil {
		r.Null(column)
	} else {
		appendText(r, column, v)
	}
}

func appendText[T string | []byte](r *Row, column string, v T) {
	switch oid, ok := r.begin(column); {
	case !ok:
	case r.asText:
		r.buf = appendEscaped(r.buf, v)
	case oid == pgtype.TextOID, oid == pgtype.VarcharOID, oid == pgtype.BPCharOID, oid == pgtype.JSONOID:
		r.length(len(v))
		r.buf = append(r.buf, v...)
	case oid == pgtype.JSONBOID:
		r.length(1 + len(v))
		r.buf = append(append(r.buf, 1), v...) // the format's version
	default:
		r.mismatch = true
	}
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendEscaped[T string | []byte](dst []byte, v T) []byte {
	from := 0
	for i := range len(v) {
		if escape := copyEscapes[v[i]]; escape != 0 {
			dst = append(append(dst, v[from:i]...), '\\', escape)
			from = i + 1
		}
	}
	return append(dst, v[from:]...)
}

// Int64 writes an integer. One that its column cannot hold rejects the item.
func (r *Row) Int64(column string, v int64) {
	switch oid, ok := r.begin(column); {
	case !ok:
	case r.asText:
		r.buf = strconv.AppendInt(r.buf, v, 10)
	case oid == pgtype.Int8OID:
		r.length(8)
		r.buf = binary.BigEndian.AppendUint64(r.buf, uint64(v))
	case oid == pgtype.Int4OID && v == int64(int32(v)):
		r.length(4)
		r.buf = binary.BigEndian.AppendUint32(r.buf, uint32(v))
	case oid == pgtype.Int2OID && v == int64(int16(v)):
		r.length(2)
		r.buf = binary.BigEndian.AppendUint16(r.buf, uint16(v))
	case oid == pgtype.Int4OID, oid == pgtype.Int2OID:
		r.err = step.Reject(fmt.Errorf("column %q: %d is out of range", column, v))
	default:
		r.mismatch = true
	}
}

// Float64 writes a floating-point number.
func (r *Row) Float64(column string, v float64) {
	switch oid, ok := r.begin(column); {
	case !ok:
	case r.asText:
		r.buf = strconv.AppendFloat(r.buf, v, 'g', -1, 64)
	case oid == pgtype.Float8OID:
		r.length(8)
		r.buf = binary.BigEndian.AppendUint64(r.buf, math.Float64bits(v))
	default:
		r.mismatch = true
	}
}

// Bool writes a boolean.
func (r *Row) Bool(column string, v bool) {
	switch oid, ok := r.begin(column); {
	case !ok:
	case r.asText:
		r.buf = strconv.AppendBool(r.buf, v)
	case oid == pgtype.BoolOID && v:
		r.buf = append(r.buf, 0, 0, 0, 1, 1)
	case oid == pgtype.BoolOID:
		r.buf = append(r.buf, 0, 0, 0, 1, 0)
	default:
		r.mismatch = true
	}
}

// Time writes an instant, to the microsecond. A column without a time zone gets
// the date and time that v has in its own zone.
func (r *Row) Time(column string, v time.Time) {
	const postgresEpoch = 946_684_800_000_000 // 2000-01-01, in Unix microseconds
	switch oid, ok := r.begin(column); {
	case !ok:
	case r.asText:
		r.buf = v.AppendFormat(r.buf, "2006-01-02 15:04:05.999999-07:00:00")
	case oid == pgtype.TimestamptzOID:
		r.length(8)
		r.buf = binary.BigEndian.AppendUint64(r.buf, uint64(v.UnixMicro()-postgresEpoch))
	default:
		r.mismatch = true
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
		r.length(len(v))
		r.buf = append(r.buf, v...)
	}
}
