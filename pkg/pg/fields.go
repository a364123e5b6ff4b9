package pg

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/pkg/step"
)

// Fields yields a result row's values from left to right. Asking for a type that
// the column does not have fails the step.
type Fields struct {
	ctx     context.Context
	types   *pgtype.Map
	columns []pgconn.FieldDescription
	values  [][]byte
	next    int
	err     error
	fresh   bool   // the row is the first of its page
	longest []byte // of the values that Bytes returned
	scratch []byte
	members [][]byte // for each column, what stands before its value in JSON
}

func (f *Fields) describe(rows pgx.Rows) {
	f.types, f.columns = rows.Conn().TypeMap(), rows.FieldDescriptions()
	f.members = make([][]byte, len(f.columns))
	for i, column := range f.columns {
		name, _ := jsontext.AppendQuote(nil, column.Name) // it mends what it complains of
		f.members[i] = append(name, ':')
	}
}

// start moves to a row. Its first value is the reader's own copy of the key.
func (f *Fields) start(ctx context.Context, values [][]byte, fresh bool) {
	f.ctx, f.values, f.next, f.err, f.fresh, f.longest = ctx, values, 1, nil, fresh, nil
}

func (f *Fields) take() ([]byte, *pgconn.FieldDescription) {
	if f.next >= len(f.values) {
		f.err = errors.New("the scan function takes more values than are selected")
		return nil, &pgconn.FieldDescription{}
	}
	f.next++
	return f.values[f.next-1], &f.columns[f.next-1]
}

// Bytes returns a text or bytea value, in chunk memory, or nil for NULL.
func (f *Fields) Bytes() []byte {
	value, column := f.take()
	switch oid := column.DataTypeOID; {
	case value == nil:
		return nil
	case oid == pgtype.TextOID, oid == pgtype.VarcharOID, column.Format == pgx.TextFormatCode && oid != pgtype.ByteaOID:
		value = step.Keep(f.ctx, value)
	case oid == pgtype.ByteaOID && column.Format == pgx.BinaryFormatCode:
		return step.Keep(f.ctx, value)
	default:
		return decode[[]byte](f, value, column)
	}
	if len(value) > len(f.longest) {
		f.longest = value
	}
	return value
}

// Int64 returns an integer. NULL rejects the row; take it with Scan instead.
func (f *Fields) Int64() int64 {
	value, column := f.take()
	if column.DataTypeOID == pgtype.Int8OID && column.Format == pgx.BinaryFormatCode && value != nil {
		return int64(binary.BigEndian.Uint64(value))
	}
	return decode[int64](f, value, column)
}

// Scan returns the next value as any type that pgx can scan into. NULL rejects
// the row unless T can hold it, as a pointer can.
func Scan[T any](f *Fields) T {
	value, column := f.take()
	return decode[T](f, value, column)
}

func decode[T any](f *Fields, value []byte, column *pgconn.FieldDescription) (decoded T) {
	if f.err != nil {
		return decoded
	}
	step.Buffer(f.ctx, len(value)) // so that what goes to the heap fills the chunk too
	f.check(f.types.Scan(column.DataTypeOID, column.Format, value, &decoded), value, column)
	return decoded
}

// check notes the row's first failure to scan a value.
func (f *Fields) check(err error, value []byte, column *pgconn.FieldDescription) {
	if err == nil || f.err != nil {
		return
	}
	if f.err = fmt.Errorf("column %q: %w", column.Name, err); value == nil {
		f.err = step.Reject(f.err)
	}
}

// asJSON returns the row as an object of texts and nulls, in chunk memory.
func (f *Fields) asJSON() []byte {
	out := f.scratch[:0]
	out = append(out, '{')
	for i := 1; i < len(f.values); i++ {
		if i > 1 {
			out = append(out, ',')
		}
		switch out = append(out, f.members[i]...); {
		case f.values[i] == nil:
			out = append(out, "null"...)
		case needsNoEscape(&f.columns[i]):
			out = append(append(append(out, '"'), f.values[i]...), '"')
		default:
			out, _ = jsontext.AppendQuote(out, f.text(f.values[i], &f.columns[i]))
		}
	}
	out = append(out, '}')
	f.scratch = out
	return step.Keep(f.ctx, out)
}

// needsNoEscape reports whether all values of a column come as text that JSON takes as it is.
func needsNoEscape(column *pgconn.FieldDescription) bool {
	switch column.DataTypeOID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID,
		pgtype.BoolOID, pgtype.UUIDOID, pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return column.Format == pgx.TextFormatCode
	}
	return false
}

func (f *Fields) text(value []byte, column *pgconn.FieldDescription) []byte {
	if column.Format == pgx.TextFormatCode {
		return value
	}
	if known, ok := f.types.TypeForOID(column.DataTypeOID); ok {
		if decoded, err := known.Codec.DecodeValue(f.types, known.OID, column.Format, value); err == nil {
			if text, err := f.types.Encode(known.OID, pgx.TextFormatCode, decoded, nil); err == nil {
				return text
			}
		}
	}
	return value
}
