package pg_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestMain(m *testing.M) { windrowtest.Main(m) }

// database returns an environment whose database has run sql.
func database(t testing.TB, sql string) *step.Env {
	t.Helper()
	env := steptest.Env(t)
	env.DB = windrowtest.Database(t)
	windrowtest.Exec(t, env.DB, sql)
	return env
}

func listed[T any](items []T) step.Reader[T, int] {
	return step.ReaderFunc(func(_ context.Context, at int) (item T, _ int, _ error) {
		if at == len(items) {
			return item, at, step.ErrEnd
		}
		return items[at], at + 1, nil
	})
}

// write runs a step that gives items to w, and may reject them all.
func write[T any](t testing.TB, env *step.Env, w step.Writer[T, step.None], items ...T) steptest.Result[T] {
	t.Helper()
	s := step.Chunk("write", func(step.None) step.Pipeline { return step.Pipe(listed(items), step.Same, w) })
	return steptest.Run[T](t, s.With(step.Options{MaxRejects: len(items)}), step.None{}, steptest.Options{Env: env, OwnWriter: true})
}

// pairs writes texts such as "1,a" to the columns id and v.
func pairs(table string) step.Writer[string, step.None] {
	return pg.Copy(table, func(item string, row *pg.Row) {
		id, v, _ := strings.Cut(item, ",")
		row.Text("id", id)
		row.Text("v", v)
	})
}

func wantRows(t testing.TB, db *pgxpool.Pool, sql string, want ...string) {
	t.Helper()
	if got := windrowtest.Column[string](t, db, sql); !slices.Equal(got, want) {
		t.Errorf("%s\n got %q\nwant %q", sql, got, want)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

// wantRejects checks the positions, from 1, of the items that were rejected.
func wantRejects[T any](t testing.TB, got steptest.Result[T], reason string, want ...int64) {
	t.Helper()
	var positions []int64
	var reasons error
	for _, reject := range got.Rejects {
		positions, reasons = append(positions, reject.Position), errors.Join(reasons, reject.Err)
	}
	if got.Err != nil || !slices.Equal(positions, want) {
		t.Fatalf("rejected %v (%v), want %v; error %v", positions, reasons, want, got.Err)
	}
	if len(want) > 0 {
		wantError(t, reasons, reason)
	}
}
