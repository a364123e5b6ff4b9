package pg

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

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
}

func (f *Fields) describe(rows pgx.Rows) {
	f.types, f.columns = rows.Conn().TypeMap(), rows.FieldDescriptions()
}

// start moves to a row. Its first value is the reader's own copy of the key.
func (f *Fields) start(ctx context.Context, values [][]byte) {
	f.ctx, f.values, f.next, f.err = ctx, values, 1, nil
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
		return step.Keep(f.ctx, value)
	}
	return decode[[]byte](f, value, column)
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
	if err := f.types.Scan(column.DataTypeOID, column.Format, value, &decoded); err != nil {
		if f.err = fmt.Errorf("column %q: %w", column.Name, err); value == nil {
			f.err = step.Reject(f.err)
		}
	}
	return decoded
}
