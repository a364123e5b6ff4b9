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
// parameter that takes the field of T with that column name: see [CopyStructs].
//
// An item is written if its statement succeeds, however many rows that touches.
// One that Postgres refuses is a reject, also by a deferred constraint.
func Batch[T any](sql string) step.Writer[T, step.None] { return &batchWriter[T]{written: sql} }

type batchWriter[T any] struct {
	written string
	sql     string   // with numbered parameters
	params  []field  // for each of them
	oids    []uint32 // and its type, once the server has said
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
	w.params = make([]field, len(args))
	for i, arg := range args {
		w.params[i], _ = arg.(field)
	}
	return nil
}

func (w *batchWriter[T]) Write(ctx context.Context, tx pgx.Tx, items []T) error {
	if w.oids == nil {
		statement, err := tx.Conn().PgConn().Prepare(ctx, "", w.sql, nil)
		if err != nil {
			return fmt.Errorf("prepare the statement: %w", flow.FromDB(err))
		}
		if w.oids = statement.ParamOIDs; len(w.oids) != len(w.params) {
			return errors.New("the statement must name all its parameters, as @name rather than $1")
		}
	}
	// We encode the values, as pgx would close the connection over one that it cannot.
	var batch pgx.Batch
	types, scratch := tx.Conn().TypeMap(), make([]byte, 0, 256)
	for i := range items {
		item, args := reflect.ValueOf(&items[i]).Elem(), make([]any, len(w.params))
		for n, f := range w.params {
			text, err := types.Encode(w.oids[n], pgx.TextFormatCode, item.FieldByIndex(f.index).Interface(), scratch)
			if err != nil {
				return step.Suspect(i, step.Reject(fmt.Errorf("@%s: %w", f.column, err)))
			}
			if text != nil {
				args[n] = string(text)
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
