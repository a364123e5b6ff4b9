package pg_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

const trigger = `; CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()`

func TestRefusedRowsAreRejects(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ sql, second, third, reason string }{
		"type and key":     {`CREATE TABLE t (id int PRIMARY KEY, v text)`, "abc,b", "1,c", `invalid input syntax for type integer: "abc"`},
		"range":            {`CREATE TABLE t (id int2, v varchar(1))`, "40000,b", "3,long", "out of range"},
		"bytes":            {`CREATE TABLE t (id int, v text)`, "2,a\x00b", "3,\xff", "invalid byte sequence"},
		"foreign key":      {`CREATE TABLE p AS VALUES (1), (4); ALTER TABLE p ADD UNIQUE (column1); CREATE TABLE t (id int REFERENCES p (column1), v text)`, "2,b", "3,c", "foreign key"},
		"deferred foreign": {`CREATE TABLE p AS VALUES (1), (4); ALTER TABLE p ADD UNIQUE (column1); CREATE TABLE t (id int REFERENCES p (column1) INITIALLY DEFERRED, v text)`, "2,b", "3,c", "foreign key"},
		"deferred unique":  {`CREATE TABLE t (id int UNIQUE INITIALLY DEFERRED, v text)`, "1,b", "1,c", "duplicate key"},
		"domain and enum":  {`CREATE DOMAIN d AS int CHECK (VALUE <> 2); CREATE TYPE e AS ENUM ('a', 'b', 'd'); CREATE TABLE t (id d, v e)`, "2,b", "3,c", "enum e"},
		"partitions": {`CREATE TABLE t (id int, v text) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
			CREATE TABLE t4 PARTITION OF t (UNIQUE (id) INITIALLY DEFERRED) FOR VALUES IN (4)`, "2,b", "3,c", "no partition"},
		"trigger": {`CREATE TABLE t (id int, v text); CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'row';
			IF new.id = 2 THEN RAISE 'not two'; ELSIF new.id = 3 THEN RETURN NULL; END IF; RETURN new; END $$` + trigger, "2,b", "3,c", "not two"},
		"view": {`CREATE TABLE base (id int, v text); CREATE VIEW t AS SELECT * FROM base WHERE id <> 2 WITH CHECK OPTION`, "2,b", "x,c", "check option"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := database(t, c.sql)
			wantRejects(t, write(t, env, pairs("t"), "1,a", c.second, c.third, "4,d"), c.reason, 2, 3)
			wantRows(t, env.DB, `SELECT id || v::text FROM t ORDER BY id`, "1a", "4d")
		})
	}
}

func TestEveryRecordIsCountedOnce(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TABLE t (id int UNIQUE, v text)`)
	outcomes := map[string]error{"filter": step.ErrFilter, "reject": step.Reject(errors.New("bad"))}
	s := step.Chunk("write", func(step.None) step.Pipeline {
		return step.Pipe(listed([]string{"1,a", "filter", "reject", "1,b", `2,a\u0000b`}),
			func(_ context.Context, item string) (string, error) { return item, outcomes[item] }, pairs("t"))
	}).With(step.Options{MaxRejects: 2})
	got := steptest.Run[string](t, s, step.None{}, steptest.Options{Env: env, OwnWriter: true, CrashBeforeCommit: []int{1}})
	if want := (step.Counts{Read: 5, Written: 2, Filtered: 1, Rejected: 2}); got.Err != nil || got.Counts != want {
		t.Errorf("counts = %+v, error %v", got.Counts, got.Err)
	}
	wantRows(t, env.DB, `SELECT v FROM t ORDER BY id`, "a", `a\u0000b`)
}

func TestRejectsAmongManyCopies(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TABLE t (id int PRIMARY KEY, v text)`)
	items := make([]string, 900)
	for i := range items {
		items[i] = fmt.Sprint(i, ",", strings.Repeat("x", 1500))
	}
	items[0], items[300], items[500], items[700], items[899] = "no,", "7,", " 500 ,", "8,", "9,"
	wantRejects(t, write(t, env, pairs("t"), items...), "duplicate key", 1, 301, 701, 900)
	wantRows(t, env.DB, `SELECT count(*)::text FROM t`, "896")
}

// Each text is written alone, in binary if it is plain, and then after a text that is not.
func TestCopyStoresWhatTextCopyDoes(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TYPE mood AS ENUM ('ok', 'a	b'); CREATE DOMAIN price AS numeric(6, 2); CREATE DOMAIN cost AS price`)
	for typ, texts := range map[string][]string{
		"numeric(6, 2)": {"1.005", "-0.001", "0009999.994", "1e2", "NaN"}, "numeric(2, -3)": {"12500", "0.5"}, "cost": {"1.005", "+2"},
		"timestamp(0)": {"1999-12-31 23:59:59.5", "2024-01-01T00:00:00.5+02", "epoch"}, "timestamptz(2)": {"1970-01-01 00:00:00.125Z", "2024-03-04"},
		"char(3)": {"a", "abc  "}, "varchar(2)": {"ab ", ""}, "text": {`\N`, `\.`, "a\tb\r\n\\", ""}, "mood": {"ok", "a\tb"}, "money": {"12345.67"},
		"jsonb": {`{"b":1, "a":"\n"}`}, "json": {` {"b":1} `}, "int[]": {"{1,NULL}"}, "bytea": {`\x00ff`}, "interval": {"1 day"}, "bit(2)": {"10"},
	} {
		windrowtest.Exec(t, env.DB, fmt.Sprintf(`DROP TABLE IF EXISTS t, want; CREATE TABLE t (id int, v %s); CREATE TABLE want (LIKE t)`, typ))
		env.Engine = steptest.Env(t).Engine
		var csv string
		for i, text := range texts {
			wantRejects(t, write(t, env, pairs("t"), fmt.Sprint(i, ",", text), fmt.Sprint(" ", i, ",", text)), "")
			csv += strings.Repeat(fmt.Sprintf("%d,\"%s\"\n", i, strings.ReplaceAll(text, `"`, `""`)), 2)
		}
		err := env.DB.AcquireFunc(t.Context(), func(conn *pgxpool.Conn) error {
			_, err := conn.Conn().PgConn().CopyFrom(t.Context(), strings.NewReader(csv), "COPY want FROM STDIN CSV")
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		wantRows(t, env.DB, `SELECT t::text FROM t ORDER BY id`, windrowtest.Column[string](t, env.DB, `SELECT want::text FROM want ORDER BY id`)...)
	}
}

func TestTypedValuesAreTheSameInBothFormats(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TABLE t (id int, d date, ts timestamp, tz timestamptz, n numeric, f real, i int)`)
	at := time.Date(1969, 12, 31, 23, 30, 0, 1999, time.FixedZone("", -5*3600))
	w := pg.Copy("t", func(id string, row *pg.Row) {
		at := at
		if id == "2" {
			at = at.AddDate(-1969, 0, 0)
		}
		row.Text("id", id)
		row.Time("d", at)
		row.Time("ts", at)
		row.Time("tz", at)
		row.Int64("n", -1<<63)
		row.Int64("f", 1<<24+1)
		row.Float64("i", 3e6)
	})
	wantRejects(t, write(t, env, w, "1", " 1", "2"), "")
	const rest = ",-9223372036854775808,1.6777216e+07,3000000"
	wantRows(t, env.DB, `SELECT DISTINCT concat_ws(',', id, d, ts, tz AT TIME ZONE 'UTC', n, f, i) FROM t ORDER BY 1`,
		"1,1969-12-31,1969-12-31 23:30:00.000001,1970-01-01 04:30:00.000001"+rest,
		"2,0001-12-31 BC,0001-12-31 23:30:00.000001 BC,0001-01-01 04:30:00.000001"+rest)
}

func TestRowLevelSecurity(t *testing.T) {
	t.Parallel()
	role := "r" + strings.ToLower(rand.Text())
	env := database(t, `CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, v text); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
		CREATE POLICY p ON t WITH CHECK (id <> 2); CREATE ROLE `+role+`; GRANT INSERT ON t TO `+role)
	owner, config := env.DB, env.DB.Config()
	config.ConnConfig.RuntimeParams["role"] = role
	var err error
	if env.DB, err = pgxpool.NewWithConfig(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	defer env.DB.Close()
	wantRejects(t, write(t, env, pairs("t"), "1,a\t\\n\n", "2,b", "x,c", `4,\N`, "5,"), "row-level security", 2, 3)
	wantRows(t, owner, `SELECT id || v FROM t ORDER BY id`, "1a\t\\n\n", `4\N`, "5")
}

func TestRowMayReferToALaterOne(t *testing.T) {
	t.Parallel()
	items := make([]string, 500)
	for i := range items {
		items[i] = fmt.Sprint(i+1, ",500")
	}
	items[1] = " " + items[1] // which needs the text format
	for name, sql := range map[string]string{
		"table": `CREATE TABLE t (id int PRIMARY KEY, v int REFERENCES t)`,
		"partition, to its parent": `CREATE TABLE p (id int PRIMARY KEY, v int REFERENCES p) PARTITION BY RANGE (id);
			CREATE TABLE t PARTITION OF p DEFAULT`,
		"only in a partition": `CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
			CREATE TABLE p PARTITION OF t DEFAULT; ALTER TABLE p ADD FOREIGN KEY (v) REFERENCES p`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantRejects(t, write(t, database(t, sql), pairs("t"), items...), "")
		})
	}
}

func TestNullOfATypeWithNoBinaryForm(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE DOMAIN d AS aclitem; CREATE TABLE t (id int, v d)`)
	nulls := pg.Copy("t", func(id string, row *pg.Row) { row.Text("id", id); row.Null("v") })
	wantRejects(t, write(t, env, nulls, "1"), "")
	wantRejects(t, encode(t, env, []string{"id", "v"}, nil, [][]byte{[]byte("2"), nil}), "")
	wantRows(t, env.DB, `SELECT id::text FROM t WHERE v IS NULL ORDER BY id`, "1", "2")
}

func TestMistakesFailTheStep(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TABLE g (id int, v int GENERATED ALWAYS AS (id + 1) STORED); CREATE TABLE short (id int)`)
	for table, want := range map[string]string{"g": `column "v" of g is generated`, "short": `no column "v"`, "none": "table none does not exist"} {
		wantError(t, write(t, env, pairs(table), "1,2").Err, want)
	}
	wantError(t, write(t, env, pg.Copy("short", func(name string, row *pg.Row) { row.Null(name) }), "id", "other").Err, "same columns")
}

func TestWideRows(t *testing.T) {
	t.Parallel()
	names, values := make([]string, 200), make([][]byte, 200)
	for i := range names {
		names[i], values[i] = fmt.Sprint("c", i), fmt.Append(nil, i)
	}
	values[1] = nil
	env := database(t, "CREATE TABLE t ("+strings.Join(names, " int, ")+" int)")
	wantRejects(t, encode(t, env, names, nil, values, values[1:], append([][]byte{[]byte("+5")}, values[1:]...)), "199 values for 200 columns", 2)
	wantRows(t, env.DB, `SELECT concat(c0, '/', c1, '/', c199) FROM t ORDER BY c0`, "0//199", "5//199")
}

func TestTargetChangedBetweenAttempts(t *testing.T) {
	t.Parallel()
	const plain = `CREATE TABLE t (id int, v text)`
	const parted = plain + ` PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1, 2)`
	for name, c := range map[string]struct{ create, between, want string }{
		"dropped":             {plain, "DROP TABLE t", "does not exist"},
		"made again":          {plain, "DROP TABLE t;" + plain, "dropped, truncated"},
		"truncated":           {plain, "TRUNCATE t", "dropped, truncated"},
		"partition truncated": {parted, "TRUNCATE t1", "dropped, truncated"},
		"partition added":     {parted, "CREATE TABLE t2 PARTITION OF t DEFAULT", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := database(t, c.create).DB
			j := job.New("load", failsOnce("t", "1,a", "2,b"))
			_, err := windrowtest.Run(t, db, j, step.None{})
			wantError(t, err, "not this time")
			windrowtest.Exec(t, db, c.between)
			if _, err = windrowtest.Run(t, db, j, step.None{}); c.want != "" {
				wantError(t, err, c.want)
			} else {
				wantRows(t, db, `SELECT v FROM t ORDER BY id`, "a", "b")
			}
		})
	}
}

// failsOnce commits the first item, and fails the first time that it meets the second.
func failsOnce(table string, items ...string) step.Step[step.None] {
	var failed atomic.Bool
	return step.Chunk("write", func(step.None) step.Pipeline {
		return step.Pipe(listed(items), func(_ context.Context, item string) (string, error) {
			if item == items[1] && !failed.Swap(true) {
				return "", errors.New("not this time")
			}
			return item, nil
		}, pairs(table))
	}).With(step.Options{ChunkItems: 1})
}

// checked is a writer that rejects an item after it has been written.
type checked struct{ step.Writer[string, step.None] }

func (c checked) Write(ctx context.Context, tx pgx.Tx, items []string) error {
	if err := c.Writer.Write(ctx, tx, items); err != nil || !slices.Contains(items, "2,bad") {
		return err
	}
	return step.Reject(errors.New("bad"))
}

func TestTargetIsKnownThoughTheFirstWriteWasUndone(t *testing.T) {
	t.Parallel()
	db, failures := database(t, `CREATE TABLE t (id int, v text)`).DB, map[string]error{"3,c": errors.New("not this time")}
	j := job.New("load", step.Chunk("write", func(job.NoParams) step.Pipeline {
		return step.Pipe(listed([]string{"1,a", "2,bad", "3,c"}),
			func(_ context.Context, item string) (string, error) { return item, failures[item] }, checked{pairs("t")})
	}).With(step.Options{ChunkItems: 2, MaxRejects: 1}))
	_, err := windrowtest.Run(t, db, j, job.NoParams{})
	wantError(t, err, "not this time")
	wantRows(t, db, `SELECT v FROM t`, "a")
	windrowtest.Exec(t, db, "TRUNCATE t")
	clear(failures)
	_, err = windrowtest.Run(t, db, j, job.NoParams{})
	wantError(t, err, "dropped, truncated")
}
