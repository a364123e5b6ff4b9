package pg

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Batch runs one statement for each item, a whole chunk in one round trip. It is
// for what [Copy] cannot do, such as an UPDATE or ON CONFLICT. In sql, @name is a
// parameter that takes the field of T with that column name: see [CopyStructs],
// which also encodes the values alike.
//
// An item is written if its statement succeeds, however many rows that touches.
// One that Postgres refuses is a reject, also by a deferred constraint.
func Batch[T any](sql string) step.Writer[T, step.None] { return &batchWriter[T]{written: sql} }

type batchWriter[T any] struct {
	written string
	sql     string  // with numbered parameters
	params  []field // for each of them
	fills   []func(*Row, string, reflect.Value)
	columns []column // their types, once the server has said
}

func (w *batchWriter[T]) Open(ctx context.Context, _ *step.Env, _ step.None) error {
	fields, err := fieldsOf[T]()
	if err != nil {
		return err
	}
	named, names := pgx.NamedArgs{}, make([]string, len(fields))
	for i, f := range fields {
		named[f.column], names[i] = f, "@"+f.column
	}
	var args []any
	if w.sql, args, err = named.RewriteQuery(ctx, nil, w.written, nil); err != nil {
		return err
	}
	if len(args) == 0 || slices.Contains(args, nil) {
		return fmt.Errorf("the statement must take its parameters from the fields of %s, which are %s", reflect.TypeFor[T](), strings.Join(names, ", "))
	}
	w.params, w.fills = make([]field, len(args)), make([]func(*Row, string, reflect.Value), len(args))
	for i, arg := range args {
		w.params[i], _ = arg.(field)
		w.fills[i] = fillerOf(reflect.TypeFor[T]().FieldByIndex(w.params[i].index).Type)
	}
	return nil
}

// learnTypes asks what the parameters are, taking a domain for its base and an enum for text.
func (w *batchWriter[T]) learnTypes(ctx context.Context, tx pgx.Tx) error {
	statement, err := tx.Conn().PgConn().Prepare(ctx, "", w.sql, nil)
	if err != nil {
		return fmt.Errorf("prepare the statement: %w", flow.FromDB(err))
	}
	if len(statement.ParamOIDs) != len(w.params) {
		return errors.New("the statement must name all its parameters, as @name rather than $1")
	}
	var oids []uint32
	err = tx.QueryRow(ctx, `
		WITH RECURSIVE typed AS (
			SELECT n, type FROM unnest($1::oid[]) WITH ORDINALITY AS given(type, n)
			UNION ALL SELECT n, typbasetype FROM typed JOIN pg_type ON oid = type AND typtype = 'd')
		SELECT array_agg(CASE typtype WHEN 'e' THEN 'text'::regtype::oid ELSE type END ORDER BY n)
		FROM typed JOIN pg_type ON oid = type AND typtype <> 'd'`, statement.ParamOIDs).Scan(&oids)
	if err != nil {
		return fmt.Errorf("look up the types of the parameters: %w", flow.FromDB(err))
	}
	for n, oid := range oids {
		w.columns = append(w.columns, column{name: w.params[n].column, oid: oid})
	}
	return nil
}

func (w *batchWriter[T]) Write(ctx context.Context, tx pgx.Tx, items []T) error {
	if w.columns == nil {
		if err := w.learnTypes(ctx, tx); err != nil {
			return err
		}
	}
	// We encode the values, as pgx would close the connection over one that it cannot.
	var batch pgx.Batch
	row := Row{asText: true, types: tx.Conn().TypeMap()}
	for i := range items {
		item, args := reflect.ValueOf(&items[i]).Elem(), make([]any, len(w.params))
		for n, f := range w.params {
			row.buf, row.columns, row.next = row.buf[:0], w.columns[n:n+1], 0
			if w.fills[n](&row, f.column, item.FieldByIndex(f.index)); row.err != nil {
				return step.Suspect(i, fmt.Errorf("@%s: %w", f.column, row.err))
			}
			if text := string(row.buf); text != `\N` {
				args[n] = copyUnescaper.Replace(text)
			}
		}
		batch.Queue(w.sql, args...)
	}
	_, failed, err := sendBatch(ctx, tx, &batch, true)
	if reason, ok := refusalOf(err); ok {
		return step.Suspect(failed, step.Reject(reason))
	} else if err != nil {
		return fmt.Errorf("run the statement: %w", flow.FromDB(err))
	}
	return nil
}

func (*batchWriter[T]) Checkpoint() step.None { return step.None{} }
func (*batchWriter[T]) Close() error          { return nil }

// checkDeferred brings forward the checks that would otherwise fail the whole commit.
const checkDeferred = "SET CONSTRAINTS ALL IMMEDIATE"

// sendBatch returns how many rows were touched, or the index of the statement that failed.
func sendBatch(ctx context.Context, tx pgx.Tx, batch *pgx.Batch, deferrable bool) (rows int64, failed int, err error) {
	if deferrable {
		batch.Queue(checkDeferred)
	}
	results := tx.SendBatch(ctx, batch)
	for i := range batch.Len() {
		tag, err := results.Exec()
		if err != nil {
			_ = results.Close() // it repeats err
			return 0, i, err
		}
		rows += tag.RowsAffected()
	}
	return rows, -1, results.Close()
}
