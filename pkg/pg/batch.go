package pg

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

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
	sql     string  // with numbered parameters
	params  []field // for each of them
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
	var batch pgx.Batch
	for i := range items {
		item, args := reflect.ValueOf(&items[i]).Elem(), make([]any, len(w.params))
		for n, f := range w.params {
			args[n] = item.FieldByIndex(f.index).Interface()
		}
		batch.Queue(w.sql, args...)
	}
	_, failed, err := sendBatch(ctx, tx, &batch, true)
	if err == nil {
		return nil
	}
	if reason, ok := refusalOf(err); ok {
		return step.Suspect(failed, step.Reject(reason))
	}
	_, fromServer := errors.AsType[*pgconn.PgError](err)
	if _, unsent := errors.AsType[pgx.ErrPreprocessingBatch](err); unsent && !fromServer && !tx.Conn().IsClosed() {
		return step.Reject(err) // a value does not suit its parameter
	}
	return fmt.Errorf("run the statement: %w", flow.FromDB(err))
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
