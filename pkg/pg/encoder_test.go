package pg_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// encode runs a step that gives rows to an Encoder for the table t. review, if any, is given each text that is in doubt.
func encode(t testing.TB, env *step.Env, columns []string, review func(text []byte) ([]byte, error), rows ...[][]byte) steptest.Result[pg.Encoded] {
	t.Helper()
	e, err := pg.NewEncoder(t.Context(), env, "t", columns)
	if err != nil {
		t.Fatal(err)
	}
	s := step.Chunk("write", func(step.None) step.Pipeline {
		return step.Pipe(listed(rows), func(ctx context.Context, texts [][]byte) (pg.Encoded, error) {
			if review == nil {
				return e.Encode(ctx, texts, nil)
			}
			return e.Encode(ctx, texts, &pg.Review{
				Limits: make([]int, len(texts)),
				Text:   func(_ context.Context, column int) ([]byte, error) { return review(texts[column]) },
			})
		}, step.WriterFunc(e.Write))
	})
	return steptest.Run[pg.Encoded](t, s.With(step.Options{MaxRejects: len(rows)}), step.None{}, steptest.Options{Env: env, OwnWriter: true})
}

func TestEncoderKeepsOrderAcrossFormats(t *testing.T) {
	t.Parallel()
	const columns = `(n serial, id int CHECK (id <> 4321), v text)`
	for name, sql := range map[string]string{
		"table": `CREATE TABLE t ` + columns,
		"view":  `CREATE TABLE base ` + columns + `; CREATE VIEW t AS TABLE base`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env, rows := database(t, sql), make([][][]byte, 6000)
			for i := range rows {
				rows[i] = [][]byte{fmt.Append(nil, i+1), []byte("\\N\t\n" + strings.Repeat("x", i%100))}
			}
			rows[100][0], rows[5000][0], rows[7][1], rows[200][1] = []byte(" 101"), []byte("+5001"), nil, nil
			wantRejects(t, encode(t, env, []string{"id", "v"}, nil, rows...), "check constraint", 4321)
			wantRows(t, env.DB, `SELECT concat_ws(' ', count(*), count(v), bool_and(v = e'\\N\t\n' || repeat('x', (id - 1) % 100)), bool_and(id > before))
				FROM (SELECT *, lag(id) OVER (ORDER BY n) AS before FROM t) rows`, "5999 5997 t t")
		})
	}
}

func TestReviewSeesWhatIsNotPlain(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TABLE t (n serial, v numeric)`)
	var rows [][][]byte
	for _, text := range []string{"1", "2.5", "none", "bad", "3", "nan", "4"} {
		rows = append(rows, [][]byte{[]byte(text)})
	}
	got := encode(t, env, []string{"v"}, func(text []byte) ([]byte, error) {
		if string(text) == "bad" {
			return nil, step.Reject(errors.New("not a number"))
		}
		return map[string][]byte{"1": []byte("-1"), "2.5": []byte("2.55"), "nan": []byte("NaN"), "4": []byte("4")}[string(text)], nil
	}, rows...)
	wantRejects(t, got, "not a number", 4)
	wantRows(t, env.DB, `SELECT coalesce(v::text, 'null') FROM t ORDER BY n`, "1", "2.55", "null", "3", "NaN", "4")
}
