package pg_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// countedSifter counts the items that go through Write, which a search uses.
type countedSifter struct {
	step.Writer[string, step.None]
	step.Sifter[string]
	written int
}

func (c *countedSifter) Write(ctx context.Context, tx pgx.Tx, items []string) error {
	c.written += len(items)
	return c.Writer.Write(ctx, tx, items)
}

func TestSiftingRejectsExactlyTheBadRows(t *testing.T) {
	t.Parallel()
	const (
		rows    = 2500
		columns = `CREATE TABLE t (id int PRIMARY KEY, v text CHECK (v <> 'bad'))`
	)
	for name, c := range map[string]struct {
		sql      string
		worse    string // a further bad value
		searched bool   // no statement fails on it
	}{
		"plain": {sql: columns, worse: "\xff"},
		"partitioned": {sql: columns + ` PARTITION BY HASH (id);
			CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)`, worse: "bad"},
		"too big": {sql: columns + `; ALTER TABLE t ALTER v SET STORAGE plain`, worse: strings.Repeat("x", 9000)},
		"foreign key": {
			sql:   columns + `; CREATE TABLE p (v text PRIMARY KEY); INSERT INTO p VALUES ('ok'), ('bad'); ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES p`,
			worse: "orphan",
		},
		"dropped": {sql: columns + `; CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			RETURN CASE WHEN new.v <> 'drop' THEN new END; END $$` + trigger, worse: "drop", searched: true},
		"misleading": {sql: columns + `; CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF new.v <> 'ok' THEN EXECUTE 'SELECT 1 / (random() > 2)::int /*' || new.v || '*/'; END IF; RETURN new; END $$` + trigger, worse: "\nCOPY t, line 1\n"},
	} {
		for _, oneIn := range []int{12, 400} {
			t.Run(fmt.Sprint(name, "/", oneIn), func(t *testing.T) {
				t.Parallel()
				random, items := rand.New(rand.NewPCG(1, uint64(oneIn))), make([]string, rows)
				var bad []int64
				var good, sum int
				for i := range items {
					id, v := i, "ok"
					switch roll := random.IntN(3 * oneIn); {
					case i == 0 || i == rows-1 || i == rows-2 || roll == 0:
						v = "bad"
					case roll == 1 && good > 0:
						id = good
					case roll == 2 || i == rows/2:
						v = c.worse
					default:
						good, sum = i, sum+i
					}
					if items[i] = fmt.Sprint(id, ",", v); good != i || i == 0 {
						bad = append(bad, int64(i+1))
					} else if random.IntN(300) == 0 {
						items[i] = " " + items[i] // which needs the text format
					}
				}
				env, w := database(t, c.sql), &countedSifter{Writer: pairs("t")}
				w.Sifter, _ = w.Writer.(step.Sifter[string])
				got := write(t, env, w, items...)
				wantRejects(t, got, "", bad...)
				wantRows(t, env.DB, `SELECT count(*) || ' ' || sum(id) FROM t`, fmt.Sprint(rows-len(bad), sum))
				if len(got.Items) != rows-len(bad) || c.searched != (w.written > rows) {
					t.Errorf("%d items were seen written, and Write was given %d", len(got.Items), w.written)
				}
			})
		}
	}
}

func TestSiftingStopsAtTheLimit(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TABLE t (id int PRIMARY KEY, v text)`)
	s := step.Chunk("write", func(step.None) step.Pipeline {
		return step.Pipe(listed([]string{"1,a", "1,b", "2,c", "2,d", "1,e", "3,f"}), step.Same, pairs("t"))
	}).With(step.Options{MaxRejects: 1})
	wantError(t, steptest.Run[string](t, s, step.None{}, steptest.Options{Env: env, OwnWriter: true}).Err, "(id)=(2)")
	wantRows(t, env.DB, `SELECT v FROM t`)
}
