package pg

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/pkg/step"
)

// CopyStructs is [Copy] for a struct, with a column for each exported field.
//
// The column of the field OrderID is order_id, unless a tag names another:
// `db:"ref"`. `db:"-"` leaves a field out, and the fields of an embedded struct
// count as T's own. A field may have any type that pgx knows; a nil pointer,
// slice or map is NULL.
func CopyStructs[T any](table string) step.Writer[T, step.None] {
	fields, err := fieldsOf[T]()
	if err != nil {
		return unfit[T, step.None]{err}
	}
	held := new(T) // so that no item escapes to the heap
	fills := make([]func(*Row), len(fields))
	for i, f := range fields {
		value := reflect.ValueOf(held).Elem().FieldByIndex(f.index)
		fill := fillerOf(value.Type())
		fills[i] = func(row *Row) { fill(row, f.column, value) }
	}
	return Copy(table, func(item T, row *Row) {
		*held = item
		for _, fill := range fills {
			fill(row)
		}
	})
}

// SelectStructs is [Select] for a struct, whose fields name the columns as for
// [CopyStructs]. A NULL rejects its row unless the field can hold it, as a pointer can.
func SelectStructs[T any](keys Keys) step.Reader[T, After] {
	fields, err := fieldsOf[T]()
	if err != nil {
		return unfit[T, After]{err}
	}
	held := new(T)
	names, targets := make([]string, len(fields)), make([]any, len(fields))
	for i, f := range fields {
		names[i], targets[i] = "source."+quote(f.column), reflect.ValueOf(held).Elem().FieldByIndex(f.index).Addr().Interface()
	}
	plans := make([]pgtype.ScanPlan, len(fields))
	shortcuts := make([]scanShortcut, len(fields))
	return &selectReader[T]{keys: keys, columns: strings.Join(names, ", "), asText: true, scan: func(f *Fields) T {
		*held = *new(T) // or items would share what their fields point to
		if f.fresh {
			clear(plans) // they belong to a connection
		}
		for i, target := range targets {
			value, column := f.take()
			if plans[i] == nil {
				plans[i] = f.types.PlanScan(column.DataTypeOID, column.Format, target)
				shortcuts[i] = shortcutTo(target, column.DataTypeOID, f.types)
			}
			if shortcuts[i] == nil || value == nil || !shortcuts[i](value) {
				f.check(plans[i].Scan(value, target), value, column)
			}
		}
		return *held
	}}
}

// unfit is the reader or writer of a type that cannot be mapped. It does not open.
type unfit[T, C any] struct{ err error }

func (u unfit[T, C]) Open(context.Context, *step.Env, C) error { return u.err }
func (u unfit[T, C]) Read(context.Context) (item T, _ error)   { return item, u.err }
func (u unfit[T, C]) Write(context.Context, pgx.Tx, []T) error { return u.err }
func (unfit[T, C]) Checkpoint() (none C)                       { return none }
func (unfit[T, C]) Close() error                               { return nil }

// field is a struct field that stands for a column.
type field struct {
	column string
	index  []int
}

var knownFields sync.Map // reflect.Type → []field

func fieldsOf[T any]() ([]field, error) {
	t := reflect.TypeFor[T]()
	if known, ok := knownFields.Load(t); ok {
		return known.([]field), nil //nolint:errcheck // the map holds nothing else
	}
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%s is not a struct, so it has no fields to match with columns", t)
	}
	fields, err := appendFields(nil, t, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t, err)
	}
	if len(fields) == 0 {
		return nil, fmt.Errorf("%s has no exported field to match with a column", t)
	}
	knownFields.Store(t, fields)
	return fields, nil
}

func appendFields(fields []field, t reflect.Type, path []int) (_ []field, err error) {
	for f := range t.Fields() {
		tag, _, _ := strings.Cut(f.Tag.Get("db"), ",")
		index := slices.Concat(path, f.Index)
		embedded := f.Anonymous && tag == "" && f.Type != timeType && !f.Type.Implements(valuerType)
		switch column := cmp.Or(tag, snakeCase(f.Name)); {
		case embedded && f.Type.Kind() == reflect.Pointer:
			return nil, fmt.Errorf(`embed %s itself rather than a pointer to it, or tag it db:"-"`, f.Name)
		case embedded && f.Type.Kind() == reflect.Struct:
			if fields, err = appendFields(fields, f.Type, index); err != nil {
				return nil, err
			}
		case tag == "-" || !f.IsExported():
		case slices.ContainsFunc(fields, func(other field) bool { return other.column == column }):
			return nil, fmt.Errorf("two fields stand for the column %q", column)
		default:
			fields = append(fields, field{column, index})
		}
	}
	return fields, nil
}

// A word ends before a capital, and an acronym (URL, IDs) before the next word.
var (
	wordEnd    = regexp.MustCompile(`([\p{Ll}\d])(\p{Lu})`)
	acronymEnd = regexp.MustCompile(`(\p{Lu})(\p{Lu}(?:[^\P{Ll}s]|s\p{Ll}))`)
)

func snakeCase(name string) string {
	return strings.ToLower(acronymEnd.ReplaceAllString(wordEnd.ReplaceAllString(name, "${1}_$2"), "${1}_$2"))
}

var (
	timeType   = reflect.TypeFor[time.Time]()
	valuerType = reflect.TypeFor[driver.Valuer]()
)

// fillerOf chooses how to write the addressable values of a type. One with
// methods may have a say in that, so it is left to pgx.
func fillerOf(t reflect.Type) func(*Row, string, reflect.Value) {
	switch zero := reflect.Zero(t); {
	case t == timeType:
		return func(row *Row, column string, v reflect.Value) {
			at, _ := reflect.TypeAssert[time.Time](v)
			row.Time(column, at)
		}
	case t.Kind() == reflect.Pointer && t.NumMethod() == t.Elem().NumMethod(), t == reflect.PointerTo(timeType):
		fill := fillerOf(t.Elem())
		return func(row *Row, column string, v reflect.Value) {
			if v.IsNil() {
				row.Null(column)
			} else {
				fill(row, column, v.Elem())
			}
		}
	case reflect.PointerTo(t).Implements(valuerType) && !t.Implements(valuerType):
		return func(row *Row, column string, v reflect.Value) { row.Value(column, v.Addr().Interface()) }
	case t.NumMethod() > 0:
	case t.Kind() == reflect.String:
		return func(row *Row, column string, v reflect.Value) { row.Text(column, v.String()) }
	case t.Kind() == reflect.Bool:
		return func(row *Row, column string, v reflect.Value) { row.Bool(column, v.Bool()) }
	case zero.CanInt():
		return func(row *Row, column string, v reflect.Value) { row.Int64(column, v.Int()) }
	case zero.CanFloat():
		return func(row *Row, column string, v reflect.Value) { row.float(column, v.Float(), t.Bits()) }
	case t == reflect.TypeFor[[]byte]():
		return func(row *Row, column string, v reflect.Value) {
			if !v.IsNil() && row.next < len(row.columns) && row.columns[row.next].oid == pgtype.ByteaOID {
				row.Bytes(column, v.Bytes())
			} else {
				row.TextOrNull(column, v.Bytes())
			}
		}
	}
	return func(row *Row, column string, v reflect.Value) { row.Value(column, v.Interface()) }
}
