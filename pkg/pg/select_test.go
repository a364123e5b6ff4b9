package pg_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func numbers(keys pg.Keys) step.Reader[int64, pg.After] {
	return pg.Select(keys, "n", (*pg.Fields).Int64)
}

func read[T any](t *testing.T, env *step.Env, r step.Reader[T, pg.After]) steptest.Result[T] {
	t.Helper()
	s := step.Chunk("read", func(step.None) step.Pipeline { return step.Pipe(r, step.Same, step.WriterFunc[T](nil)) })
	return steptest.Run[T](t, s.With(step.Options{MaxRejects: 10}), step.None{}, steptest.Options{Env: env})
}

func TestSelectResumesAtEveryKey(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{
		"integer": "n - 3", "text": "repeat('''', n - 1)", "uuid": "md5(n::text)::uuid", "float": "1 + n * 2.3e-16::float8",
		"time": "timestamptz '2024-01-01Z' + n * interval '1 microsecond'", "char": "n::char(3)", "bytes": "int4send(n)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := database(t, `CREATE TABLE "T t" AS SELECT `+key+` AS "K", n FROM generate_series(1, 5) n; ALTER TABLE "T t" ADD PRIMARY KEY ("K");
				CREATE VIEW v AS TABLE "T t"`)
			want := windrowtest.Column[int64](t, env.DB, `SELECT n FROM v ORDER BY "K"`)
			for _, source := range []pg.Source{
				{Table: `"T t"`}, {Table: "v"}, {Query: "SELECT * FROM v WHERE n > $1 -- all;", Args: []string{"0"}}, {Query: "TABLE v;\n"},
			} {
				source.Key = "K"
				if got := steptest.CheckReader(t, env, func() step.Reader[int64, pg.After] { return numbers(source.All()) }); !slices.Equal(got, want) {
					t.Errorf("%+v gives %v, want %v", source, got, want)
				}
			}
		})
	}
}

func TestRangesAreEvenAndCoverEveryRow(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	for name, key := range map[string]string{"skewed": "n::bigint * n * n * n", "text": "'same prefix ' || n", "uuid": "md5(n::text)::uuid"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := database(t, fmt.Sprintf(`CREATE TABLE t AS SELECT %s AS k, n, repeat('x', 300) FROM generate_series(1, %d) n; ALTER TABLE t ADD PRIMARY KEY (k)`, key, rows))
			env.Engine.Settings.Partitions = env.Grid
			want := windrowtest.Column[int64](t, env.DB, `SELECT n FROM t ORDER BY k`)
			for _, source := range []pg.Source{{Table: "t", Key: "k"}, {Query: "SELECT * FROM t WHERE n > $1", Args: []string{"0"}, Key: "k"}} {
				parts, err := pg.Split(t.Context(), env, source)
				if err != nil || len(parts) != 4 {
					t.Fatalf("%d parts, error %v", len(parts), err)
				}
				var all []int64
				for _, part := range parts {
					got := read(t, env, numbers(part))
					if all = append(all, got.Items...); got.Err != nil || len(got.Items) < rows/6 || len(got.Items) > rows/3 {
						t.Errorf("a part has %d rows, error %v", len(got.Items), got.Err)
					}
				}
				if !slices.Equal(all, want) {
					t.Errorf("%+v: the parts differ from the table", source)
				}
			}
		})
	}
}

func TestKeysThatWouldLoseRows(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TABLE loose (n int UNIQUE); CREATE TABLE empty (n int PRIMARY KEY);
		CREATE TABLE parent (n int PRIMARY KEY); CREATE TABLE child () INHERITS (parent); INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)`)
	env.Engine.Settings.Partitions = env.Grid
	for _, c := range []struct{ table, query, want string }{
		{"loose", "", "may hold equal or NULL"},
		{"parent", "", `holds "1" more than once`},
		{"", "SELECT unnest('{5,7,7,7,9}'::int[]) n", `holds "7" more than once`},
		{"", "SELECT unnest('{0,1.0,1.00}'::numeric[]) n", "more than once"},
		{"", "SELECT generate_series(1, 5000) n UNION ALL SELECT 4096", `holds "4096" more than once`}, // the end of the first page
		{"", "SELECT generate_series(1, 5000) n UNION ALL SELECT NULL", "holds a NULL"},
		{"empty", "TABLE empty", "either a Table or a Query"},
	} {
		source := pg.Source{Table: c.table, Query: c.query, Key: "n"}
		wantError(t, read(t, env, numbers(source.All())).Err, c.want)
		parts, err := pg.Split(t.Context(), env, source)
		for _, part := range parts {
			err = errors.Join(err, read(t, env, numbers(part)).Err)
		}
		wantError(t, err, c.want)
	}
	for _, source := range []pg.Source{{Table: "empty", Key: "n"}, {Query: "TABLE empty", Key: "n"}} {
		if parts, err := pg.Split(t.Context(), env, source); err != nil || len(parts) != 1 {
			t.Errorf("no rows give %d parts, error %v", len(parts), err)
		}
	}
}

func TestRejectsHoldTheRow(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TABLE t (id int PRIMARY KEY, v text, n int); INSERT INTO t VALUES (1, 'a', 1), (2, NULL, NULL)`)
	keys := pg.Source{Table: "t", Key: "id"}.All()
	for _, r := range []step.Reader[entry, pg.After]{
		pg.SelectStructs[entry](keys),
		pg.Select(keys, "id, v", func(f *pg.Fields) entry { return entry{f.Int64(), pg.Scan[string](f)} }),
	} {
		got := read(t, env, r)
		if wantRejects(t, got, `column "v"`, 2); string(got.Rejects[0].Raw) != `{"id":"2","v":null}` {
			t.Errorf("raw = %s", got.Rejects[0].Raw)
		}
	}
}

func TestAnotherPostgres(t *testing.T) {
	other := pgtest.NewServer(t)
	t.Setenv("OTHER_URL", other.URL)
	env := steptest.Env(t)
	source := pg.Source{Query: "SELECT pg_backend_pid() AS n", Key: "n", URLEnv: "OTHER_URL"}
	backends := map[int64]bool{}
	for range 10 {
		got := read(t, env, numbers(source.All()))
		if got.Err != nil {
			t.Fatal(got.Err)
		}
		backends[got.Items[0]] = true
	}
	if len(backends) > 2 {
		t.Errorf("10 readers used %d connections", len(backends))
	}

	named := pg.Source{Query: "SELECT count(*) AS n FROM pg_prepared_statements", Key: "n", URLEnv: "OTHER_URL"}
	if got := read(t, env, numbers(named.All())); !slices.Equal(got.Items, []int64{0}) {
		t.Errorf("named statements, which a pooler would lose: %v, error %v", got.Items, got.Err)
	}

	open := func() error { return numbers(source.All()).Open(context.WithoutCancel(t.Context()), env, pg.After{}) }
	other.Crash(t)
	for range 2 { // on a connection that broke, then on none
		if err := open(); !flow.IsOutage(err) {
			t.Errorf("error = %v, want an outage", err)
		}
	}
	other.Start(t)
	if err := open(); err != nil {
		t.Error(err)
	}
	watcher, err := pgx.Connect(t.Context(), other.URL)
	if err == nil { // until the idle connections have closed
		defer watcher.Close(t.Context())
		_, err = watcher.Exec(t.Context(), `SET statement_timeout = '60s'; DO $$ BEGIN
			WHILE (SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend') > 1 LOOP
				PERFORM pg_sleep(0.05), pg_stat_clear_snapshot(); END LOOP; END $$`)
	}
	if err != nil {
		t.Error(err)
	}

	t.Setenv("OTHER_URL", "postgres://me:secret@[")
	if err := open(); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("error = %v", err)
	}
	t.Setenv("OTHER_URL", "")
	wantError(t, open(), "OTHER_URL is not set")
}

func TestSelectDoesNotReadRowsAppendedSince(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)`)
	source := pg.Source{Table: "t", Key: "n"}
	parts, err := pg.Split(t.Context(), env, source)
	if err != nil {
		t.Fatal(err)
	}
	var all []int64
	for at := (pg.After{}); len(all) < 9; { // reopened for each row
		r := numbers(source.All())
		if err := r.Open(t.Context(), env, at); err != nil {
			t.Fatal(err)
		}
		n, err := r.Read(t.Context())
		if at = r.Checkpoint(); errors.Join(err, r.Close()) != nil {
			break
		}
		all = append(all, n)
		windrowtest.Exec(t, env.DB, `INSERT INTO t SELECT max(n) + 1 FROM t`)
	}
	for _, part := range parts {
		all = append(all, read(t, env, numbers(part)).Items...)
	}
	if want := []int64{1, 2, 3, 1, 2, 3}; !slices.Equal(all, want) {
		t.Errorf("read %v, want %v", all, want)
	}
}
