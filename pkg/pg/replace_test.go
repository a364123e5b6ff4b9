package pg_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func replacing(schema, name string, load step.Step[step.None]) *job.Job[step.None] {
	return job.New("refresh", pg.Replace(func(context.Context, *step.Env, step.None) ([]pg.Table, error) {
		return []pg.Table{{Schema: schema, Name: name, Columns: "id int PRIMARY KEY, v text"}}, nil
	}, load)).With(job.Options{Repeatable: true})
}

func refresh(schema, name string, items ...string) *job.Job[step.None] {
	return replacing(schema, name, step.Chunk("write", func(step.None) step.Pipeline {
		return step.Pipe(listed(items), step.Same, pairs(pg.Name(schema, name)))
	}))
}

func mustRun(t *testing.T, db *pgxpool.Pool, j *job.Job[step.None], options ...windrow.Option) {
	t.Helper()
	if _, err := windrowtest.Run(t, db, j, step.None{}, options...); err != nil {
		t.Fatal(err)
	}
}

// replaced returns a database in which the job has made t, with three rows.
func replaced(t *testing.T) *pgxpool.Pool {
	t.Helper()
	db := windrowtest.Database(t)
	mustRun(t, db, refresh("", "t", "1,old", "2,old", "3,old"))
	return db
}

const (
	rowsOfT   = `SELECT id || v FROM t ORDER BY id`
	leftovers = `SELECT relname::text FROM pg_class WHERE relname LIKE 'windrow%' AND relnamespace <> 'windrow'::regnamespace`
)

func TestReplaceKeepsWhatOthersAdded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ add, check, want string }{
		"nothing":     {"", `SELECT conname::text FROM pg_constraint WHERE conrelid = 't'::regclass`, "t_pkey"},
		"view":        {`CREATE VIEW w AS TABLE t`, `SELECT max(v) FROM w`, "new"},
		"grant":       {`GRANT SELECT ON t TO PUBLIC`, `SELECT has_table_privilege('public', 't', 'SELECT')::text`, "true"},
		"index":       {`CREATE INDEX extra ON t (v)`, `SELECT 'extra'::regclass::text`, "extra"},
		"foreign key": {`CREATE TABLE c (id int REFERENCES t); INSERT INTO c VALUES (1)`, `SELECT count(*)::text FROM c, pg_constraint WHERE confrelid = 't'::regclass`, "1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := replaced(t)
			windrowtest.Exec(t, db, c.add)
			oid := func() uint32 { return windrowtest.Column[uint32](t, db, `SELECT to_regclass('t')::oid`)[0] }
			before := oid()
			mustRun(t, db, refresh("", "t", "1,new", "4,new"))
			if renamed := oid() != before; renamed != (c.add == "") {
				t.Errorf("renamed = %v", renamed)
			}
			wantRows(t, db, rowsOfT, "1new", "4new")
			wantRows(t, db, c.check, c.want)
			wantRows(t, db, leftovers)
		})
	}
}

func TestReplaceRefuses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ sql, want string }{
		"a cascade":       {`CREATE TABLE c (id int REFERENCES t ON DELETE CASCADE)`, "ON DELETE action"},
		"an orphan":       {`CREATE TABLE c (id int REFERENCES t); INSERT INTO c VALUES (3)`, "violates foreign key"},
		"another's table": {`COMMENT ON TABLE t IS NULL`, "this job did not create it"},
		"dropped rows": {`CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
			CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()`, "dropped new ones"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := replaced(t)
			windrowtest.Exec(t, db, c.sql)
			_, err := windrowtest.Run(t, db, refresh("", "t", "1,new", "2,new"), step.None{})
			wantError(t, err, c.want)
			wantRows(t, db, rowsOfT, "1old", "2old", "3old")
		})
	}
}

func TestReplaceShrinksOnlyOnRequest(t *testing.T) {
	t.Parallel()
	db, j := replaced(t), refresh("", "t", "1,new")
	_, err := windrowtest.Run(t, db, j, step.None{})
	wantError(t, err, "less than half")
	wantRows(t, db, rowsOfT, "1old", "2old", "3old")
	mustRun(t, db, j, windrow.AllowShrink())
	wantRows(t, db, rowsOfT, "1new")
}

func TestReplaceDoesNotQueueReadersBehindALongOne(t *testing.T) {
	t.Parallel()
	db, j := replaced(t), refresh("", "t", "1,new", "2,new")
	long, err := db.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer long.Rollback(t.Context()) //nolint:errcheck // it has ended, unless the test failed
	if _, err := long.Exec(t.Context(), "TABLE t"); err != nil {
		t.Fatal(err)
	}
	run, err := windrow.Start(t.Context(), windrowtest.Client(t, db, j), j, step.None{})
	if err != nil {
		t.Fatal(err)
	}
	// Each look is a transaction of its own, as a long one would keep the job from renaming.
	const waits = `SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`
	for deadline := time.Now().Add(time.Minute); !windrowtest.Column[bool](t, db, waits)[0]; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the job did not ask for its lock")
		}
	}
	// This reader arrives while the job waits for its lock, and fails if that lasts.
	windrowtest.Exec(t, db, `SET LOCAL statement_timeout = '60s'; DO $$ BEGIN ASSERT (SELECT max(v) FROM t) = 'old'; END $$`)
	if err := long.Rollback(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := run.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantRows(t, db, rowsOfT, "1new", "2new")
}

func TestReplaceStartsOverWithoutItsStagedRows(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"DROP TABLE", "TRUNCATE", "ANALYZE"} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			db, j := replaced(t), replacing("", "t", failsOnce("t", "1,new", "2,new"))
			_, err := windrowtest.Run(t, db, j, step.None{})
			wantError(t, err, "not this time")
			wantRows(t, db, rowsOfT, "1old", "2old", "3old")
			windrowtest.Exec(t, db, verb+" "+windrowtest.Column[string](t, db, leftovers+` AND relkind = 'r'`)[0])
			mustRun(t, db, j)
			wantRows(t, db, rowsOfT, "1new", "2new")
			wantRows(t, db, leftovers)
		})
	}
}

func TestReplaceTakesOddNames(t *testing.T) {
	t.Parallel()
	const schema, name = `My "schema".%s`, `wr.select; it's $1 é\`
	db, table := windrowtest.Database(t), pg.Name(schema, name)
	for _, v := range []string{"made", "renamed", "refilled"} {
		if v == "refilled" {
			windrowtest.Exec(t, db, "CREATE VIEW w AS TABLE "+table)
		}
		mustRun(t, db, refresh(schema, name, "1,"+v))
		wantRows(t, db, "SELECT v FROM "+table, v)
	}
	wantRows(t, db, leftovers)
}
