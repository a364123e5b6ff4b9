package export_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/export"
	"github.com/windrow-batch/windrow/internal/load"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

// everyType fills each column of t with a list of its own, and with NULL after that.
const everyType = `
	CREATE TYPE mood AS ENUM ('sad', 'a,b');
	CREATE TYPE pair AS (n int, s text);
	CREATE DOMAIN document AS jsonb;
	CREATE TABLE t AS SELECT
		generate_series(1, 12) AS id,
		unnest(ARRAY['', ' a ', 'NULL', '\N', '\.', e'x\r\ny\t\x01', '"', 'é😀', '=1+1', '007', 'null']) AS "Some ""text""",
		unnest('{a,""}'::char(3)[]) AS padded, unnest('{t,f}'::bool[]) AS flag,
		unnest('{-32768}'::int2[]) AS small, unnest('{9223372036854775807}'::int8[]) AS big,
		unnest('{1.234,1.500,-0.00001,1e40,NaN,Infinity}'::numeric[]) AS exact,
		unnest('{0.1,-0,1e-45,-Infinity}'::float4[]) AS single, unnest('{0.30000000000000004,1e23,NaN}'::float8[]) AS double,
		unnest('{12.34,-1234567.5}'::money[]) AS cash,
		unnest('{2024-03-04,0044-03-15 BC,infinity}'::date[]) AS day,
		unnest('{2024-03-04 05:06:07.5,-infinity}'::timestamp[]) AS local,
		unnest('{2024-03-04 05:06:07+05:30,0044-03-15 12:00+00 BC,20000-01-01 00:00+00}'::timestamptz[]) AS instant,
		unnest('{24:00,01:02:03.04}'::time[]) AS clock, unnest('{01:02-03}'::timetz[]) AS zoned,
		unnest('{-1 year +2 days -03:00,-1 day +1 hour}'::interval[]) AS span,
		unnest(ARRAY['\x00ff', '']::bytea[]) AS bytes, unnest('{00112233-4455-6677-8899-aabbccddeeff}'::uuid[]) AS uuid,
		unnest('{10.0.0.1/8}'::inet[]) AS address, unnest('{0101,""}'::varbit[]) AS bits, unnest('{"(1.5,2)"}'::point[]) AS place,
		unnest('{"[1,5)",empty}'::int4range[]) AS range, unnest('{sad,"a,b"}'::mood[]) AS mood,
		unnest(ARRAY['(1,"a ""b""")', '(,)']) ::pair AS pair, unnest(ARRAY['<a b="c"/>']::xml[]) AS markup,
		unnest(ARRAY['null', '"null"', '""', '"{}"', '1.50', 'true', '[null]', '{"a": {"b": "\n"}}']::jsonb[]) AS doc,
		unnest(ARRAY['null', '{"b":1,  "b":2}', '"\u0041"']::json[]) AS spelled,
		unnest(ARRAY['null', '"x"'])::document AS wrapped,
		unnest(ARRAY['{}', '{1,NULL}', '{{1,2},{3,4}}', '[0:1]={1,2}'])::int[] AS numbers,
		unnest(ARRAY['{"",NULL,"NULL","a\\b\"c","{x}"," "}'])::text[] AS words,
		unnest(ARRAY['{NaN,1.5,-Infinity}'])::float8[] AS reals, unnest(ARRAY['{t,f}'])::bool[] AS flags,
		unnest(ARRAY['{"2024-03-04 05:06+01"}'])::timestamptz[] AS instants,
		unnest(ARRAY['{"null",NULL,"[1]"}'])::jsonb[] AS docs, unnest(ARRAY['{(1,1),(0,0);(2,2),(1,1)}'])::box[] AS boxes,
		unnest(ARRAY['{"(1,a)"}'])::pair[] AS pairs;
	CREATE TABLE lone AS SELECT unnest(ARRAY['a', NULL, '', 'b;c', NULL]) AS v;
	CREATE TABLE blank AS SELECT * FROM (VALUES (NULL, NULL), (1, 'null'::jsonb), (NULL, NULL)) v(n, doc);
	CREATE TABLE derived (n int, twice int GENERATED ALWAYS AS (n * 2) STORED, id int GENERATED ALWAYS AS IDENTITY);
	INSERT INTO derived (n) VALUES (1), (NULL);
	CREATE TABLE preset (a jsonb DEFAULT '{}', b json DEFAULT '[]', c jsonb NOT NULL DEFAULT 'null', s text DEFAULT 'x');
	INSERT INTO preset VALUES (NULL, NULL, '1', NULL), ('null', NULL, 'null', ''), (NULL, 'null', '2', NULL), ('null', 'null', 'null', NULL);
	CREATE TABLE empty (n int, s text)`

type loadParams struct{ File file.Input }

func TestLoadGivesBackWhatWasExported(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"csv", "tsv.zst", "jsonl.gz"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			db := database(t, everyType)
			for _, table := range []string{"t", "lone", "blank", "derived", "preset", "empty"} {
				t.Run(table, func(t *testing.T) {
					out, back := filepath.Join(t.TempDir(), "t."+format), table+"_back"
					if err := run(t, db, export.Spec{Table: table, Out: out}, step.Hooks{}); err != nil {
						t.Fatal(err)
					}
					windrowtest.Exec(t, db, "CREATE TABLE "+back+" (LIKE "+table+" INCLUDING ALL)")
					j := job.New(back, load.Step("load", load.Spec{Table: back}, func(loadParams) load.Inputs { return load.Inputs{Count: 1} }))
					if _, err := windrowtest.Run(t, db, j, loadParams{file.Input{Location: out}}); err != nil {
						t.Fatal(err)
					}
					const inOrder = " r ORDER BY r::text"
					sameRows(t, "\n"+copied(t, db, "SELECT * FROM "+back+inOrder), copied(t, db, "SELECT * FROM "+table+inOrder))
				})
			}
		})
	}
}

func TestSessionSettingsDoNotShow(t *testing.T) {
	t.Parallel()
	db := database(t, everyType)
	config := db.Config()
	for name, value := range map[string]string{
		"DateStyle": "German", "TimeZone": "Asia/Kolkata", "IntervalStyle": "sql_standard", "extra_float_digits": "-3", "bytea_output": "escape",
	} {
		config.ConnConfig.RuntimeParams[name] = value
	}
	odd := must(pgxpool.NewWithConfig(t.Context(), config))
	defer odd.Close()
	sameRows(t, exported(t, odd, export.Spec{Table: "t", Out: "t.csv"})[0], strings.Replace(copied(t, db, `SELECT * FROM t`), `,\.,`, `,"\.",`, 1))
}
