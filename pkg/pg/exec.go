package pg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/sqlscript"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Exec is a [step.TaskTx] that runs sql, which may be several statements, though none
// that ends the transaction.
//
// Outside quotes and comments, @name is the field of P that has this name on the command
// line. Its value is bound, never spliced in; a file is its location. Where Postgres cannot
// tell the type, give it: @limit::int.
func Exec[P any](name, sql string) step.Step[P] {
	fields := flow.ParamFields[P]()
	var mistakes []error
	statements := sqlscript.Parse(sql, slices.Sorted(maps.Keys(fields)), func(offset int, format string, args ...any) {
		mistakes = append(mistakes, fmt.Errorf("line %d of its SQL: %s", 1+strings.Count(sql[:offset], "\n"), fmt.Sprintf(format, args...)))
	})
	s := step.TaskTx(name, func(ctx context.Context, _ *step.Env, tx pgx.Tx, params P) error {
		for _, statement := range statements {
			args := make([]any, len(statement.Params))
			for i, name := range statement.Params {
				args[i] = argument(reflect.ValueOf(params).FieldByIndex(fields[name].Index))
			}
			if _, err := tx.Exec(ctx, statement.SQL, args...); err != nil {
				return err
			}
		}
		return nil
	})
	s.Node.Problem = errors.Join(s.Node.Problem, errors.Join(mistakes...))
	return s
}

// argument is a parameter as pgx takes it. A list that was not given is empty, not NULL.
func argument(v reflect.Value) any {
	switch {
	case flow.IsInput(v.Type()):
		return flow.AsInput(v).Location
	case v.Kind() == reflect.Slice && flow.IsInput(v.Type().Elem()):
		locations := make([]string, v.Len())
		for i := range locations {
			locations[i] = flow.AsInput(v.Index(i)).Location
		}
		return locations
	case v.Kind() == reflect.Slice && v.IsNil():
		return reflect.MakeSlice(v.Type(), 0, 0).Interface()
	}
	return v.Interface()
}
