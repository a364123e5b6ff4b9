package pg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/sqlscript"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Exec is a [step.TaskTx] that runs sql, which may be several statements, though none
// that ends the transaction.
//
// Outside quotes and comments, @name is the field of P that has this name on the command
// line. Its value is bound, never spliced in, and Postgres reads it as it would a quoted
// literal; a file is its location. Where Postgres cannot tell the type, give it: @limit::int.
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
				args[i] = argument(reflect.ValueOf(&params).Elem().FieldByIndex(fields[name].Index))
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
	if !flow.IsList(v.Type()) {
		return scalar(v)
	}
	values := []any{}
	for _, element := range flow.Elements(v) {
		values = append(values, scalar(element))
	}
	return values
}

// scalar leaves it to Postgres to read all but times. pgx would cut a fraction to fit an integer, and refuse a number as text.
func scalar(v reflect.Value) any {
	switch t := v.Type(); {
	case flow.IsInput(t):
		return flow.AsInput(v).Location
	case t == reflect.TypeFor[time.Time](), t == reflect.TypeFor[time.Duration]():
		return v.Interface()
	case flow.ReadsText(t):
		return flow.TextOf(v)
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'f', -1, t.Bits())
	case v.CanInt(): // not by its String method, which the command line would not take
		return strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10)
	case t.Kind() == reflect.Bool:
		return strconv.FormatBool(v.Bool())
	case t.Kind() == reflect.String:
		return v.String()
	}
	return v.Interface()
}
