package export_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/internal/export"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestEverySourceGivesOneResultHoweverItIsSplit(t *testing.T) {
	t.Parallel()
	const setup = `
		CREATE TABLE bare AS SELECT n, nullif(n % 7, 0) AS few, (ARRAY['a', 'B', '', 'x,"y'])[n % 4 + 1] AS word, to_json(n % 3) AS doc
			FROM generate_series(1, 3000) n ORDER BY md5(n::text);
		CREATE TABLE keyed (LIKE bare, PRIMARY KEY (n));
		CREATE TABLE "Two Part" (LIKE bare, PRIMARY KEY (word, n));
		CREATE TABLE parted (LIKE bare) PARTITION BY HASH (n);
		CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE part1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE TABLE parent (LIKE bare, PRIMARY KEY (n));
		CREATE TABLE child () INHERITS (parent);
		INSERT INTO keyed TABLE bare; INSERT INTO "Two Part" TABLE bare; INSERT INTO parted TABLE bare;
		INSERT INTO parent TABLE bare; INSERT INTO child TABLE bare;
		CREATE TABLE known (LIKE keyed INCLUDING ALL); INSERT INTO known TABLE bare; ANALYZE known;
		CREATE VIEW seen AS SELECT * FROM bare ORDER BY n DESC;
		CREATE MATERIALIZED VIEW kept AS TABLE bare`
	db := database(t, setup)
	for want, spec := range map[string]export.Spec{
		"SELECT * FROM keyed ORDER BY n":               {Table: "keyed"},
		"SELECT * FROM known ORDER BY n":               {Table: "known"},
		"SELECT * FROM known ORDER BY few, n":          {Table: "known", Key: []string{"few"}},
		"SELECT * FROM keyed ORDER BY few, n":          {Table: "keyed", Key: []string{"FEW"}},
		"SELECT * FROM keyed ORDER BY word, n":         {Table: `"Two Part"`},
		"SELECT word, few FROM keyed ORDER BY n":       {Table: "keyed", Columns: []string{"word", "few"}},
		"SELECT * FROM bare ORDER BY ctid":             {Table: "bare"},
		"SELECT * FROM kept ORDER BY ctid":             {Table: "kept"},
		"SELECT * FROM parted ORDER BY ctid, tableoid": {Table: "parted"},
		"SELECT * FROM parent ORDER BY ctid, tableoid": {Table: "parent"},
		"SELECT * FROM bare ORDER BY n DESC":           {Table: "seen"},
		"SELECT * FROM bare ORDER BY word, few, n":     {Table: "seen", Key: []string{"word", "few"}},
		"SELECT n FROM bare ORDER BY -n":               {Query: "SELECT n FROM bare ORDER BY -n; -- last first\n"},
		"SELECT few, n FROM bare WHERE n > 9 ORDER BY 1, 2": {
			Query: "SELECT few, n FROM bare WHERE n > $1", Args: []string{"9"}, Key: []string{"few"},
		},
	} {
		t.Run(want, func(t *testing.T) {
			spec.Out = "t.csv"
			for _, partitions := range []int{1, 9} {
				sameRows(t, exported(t, db, spec, windrow.Partitions(partitions))[0], copied(t, db, want))
			}
		})
	}
}

func TestPartsAreFewWhereEachReadsEveryPage(t *testing.T) {
	t.Parallel()
	db := database(t, `CREATE TABLE t AS SELECT n, md5(n::text) AS hash, n AS twin, repeat('x', 900) AS rest FROM generate_series(1, 10000) n;
		ALTER TABLE t ADD PRIMARY KEY (n); CREATE INDEX ON t (hash); ANALYZE t`)
	parts := map[string]int32{}
	for _, key := range []string{"n", "hash", "twin"} {
		var count atomic.Int32
		spec := export.Spec{Table: "t", Key: []string{key}, Out: filepath.Join(t.TempDir(), "t.csv")}
		if err := run(t, db, spec, step.Hooks{BeforeStep: func(context.Context, *step.Env) error { count.Add(1); return nil }}); err != nil {
			t.Fatal(err)
		}
		sameRows(t, contents(t, spec.Out)[0], copied(t, db, "TABLE t ORDER BY "+key))
		parts[key] = count.Load()
	}
	if parts["hash"] > parts["n"]/2 || parts["twin"] > parts["n"]/2 {
		t.Errorf("parts for each key: %v; want few where it is scattered or has no index", parts)
	}
}

func TestFiles(t *testing.T) {
	t.Parallel()
	db := database(t, `CREATE TABLE t (id int PRIMARY KEY, v text);
		INSERT INTO t VALUES (5, '=1+1'), (4, e'a\tb'), (-3, ''), (2, NULL), (1, '\.');
		CREATE TABLE spread AS SELECT e'{\r\n"a":\n[1,\n2]}'::json AS doc;
		CREATE TABLE empty (LIKE t)`)
	const header = "\"id\",\"v\"\n"
	for _, c := range []struct {
		spec export.Spec
		want []string
	}{
		{export.Spec{Out: "t.csv.gz", ItemsPerFile: 2}, []string{header + "-3,\"\"\n1,\"\\.\"\n", header + "2,\n4,a\tb\n", header + "5,=1+1\n"}},
		{export.Spec{Out: "t.TSV"}, []string{"\"id\"\t\"v\"\n-3\t\"\"\n1\t\"\\.\"\n2\t\n4\t\"a\tb\"\n5\t=1+1\n"}},
		{export.Spec{Out: "t.csv", Spreadsheet: true}, []string{"\ufeff\"id\",\"v\"\r\n-3,\"\"\r\n1,\"\\.\"\r\n2,\r\n4,\"a\tb\"\r\n5,\"'=1+1\"\r\n"}},
		{export.Spec{Out: "t.jsonl.zst", ItemsPerFile: 3}, []string{
			`{"id":-3,"v":""}` + "\n" + `{"id":1,"v":"\\."}` + "\n" + `{"id":2,"v":null}` + "\n",
			`{"id":4,"v":"a\tb"}` + "\n" + `{"id":5,"v":"=1+1"}` + "\n",
		}},
		{export.Spec{Table: "spread", Out: "t.jsonl"}, []string{`{"doc":{  "a": [1, 2]}}` + "\n"}},
		{export.Spec{Table: "empty", Out: "t.csv"}, []string{header}},
		{export.Spec{Table: "empty", Out: "t.jsonl.gz", ItemsPerFile: 5}, []string{""}},
	} {
		if c.spec.Table == "" {
			c.spec.Table = "t"
		}
		if got := exported(t, db, c.spec, windrow.Partitions(3), windrow.ChunkSize(1)); !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.spec, got, c.want)
		}
	}
}

func TestOverwritingMustBeAskedFor(t *testing.T) {
	t.Parallel()
	db := windrowtest.Database(t)
	spec := export.Spec{Query: "SELECT generate_series(1, 3) AS n", Out: filepath.Join(t.TempDir(), "n.csv"), ItemsPerFile: 1}
	if err := run(t, db, spec, step.Hooks{}); err != nil {
		t.Fatal(err)
	}
	spec.Query = "SELECT 7 AS n"
	if err := run(t, db, spec, step.Hooks{}); err == nil || !strings.Contains(err.Error(), "already exists") || len(contents(t, spec.Out)) != 3 {
		t.Fatalf("got %v, want a refusal that leaves the files", err)
	}
	spec.Overwrite = true
	if err := run(t, db, spec, step.Hooks{}); err != nil || !slices.Equal(contents(t, spec.Out), []string{"\"n\"\n7\n"}) {
		t.Errorf("got %q, %v", contents(t, spec.Out), err)
	}
}

func TestMistakesAreNamedAndChangeNothing(t *testing.T) {
	t.Parallel()
	db := database(t, `CREATE TABLE t AS SELECT 1 AS id, '{}'::json AS doc;
		CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM t RETURNING id'`)
	for want, spec := range map[string]export.Spec{
		"table nothing does not exist": {Table: "nothing"},
		`no column "name"`:             {Table: "t", Key: []string{"name"}},
		"ordering operator":            {Table: "t", Key: []string{"doc"}},
		`two columns named "id"`:       {Query: "SELECT id, id FROM t"},
		"has no columns":               {Query: "SELECT FROM t"},
		"syntax error":                 {Query: "DELETE FROM t RETURNING id"},
		"data-modifying":               {Query: "WITH gone AS (DELETE FROM t RETURNING id) TABLE gone"},
		"multiple commands":            {Query: "SELECT 1) a; COMMIT; DELETE FROM t; SELECT * FROM (SELECT 1"},
		"read-only transaction":        {Query: "SELECT wipe()"},
		"division by zero":             {Query: "SELECT 1 / (500 - n) FROM generate_series(1, 600) n"},
	} {
		spec.Out = filepath.Join(t.TempDir(), "t.csv")
		if err := run(t, db, spec, step.Hooks{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if _, err := os.Stat(spec.Out); err == nil {
			t.Errorf("%s: a file was written", want)
		}
	}
	if got := copied(t, db, "TABLE t"); got != "1,{}\n" {
		t.Errorf("the table now holds %q", got)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	for want, spec := range map[string]export.Spec{
		"either a table or a query": {Table: "t", Query: "SELECT 1", Out: "t.csv"},
		"needs a file":              {Table: "t"},
		"which format":              {Table: "t", Out: "t.json"},
		"negative":                  {Table: "t", Out: "t.csv", ItemsPerFile: -1},
		"is JSON Lines":             {Table: "t", Out: "t.jsonl.gz", Spreadsheet: true},
	} {
		if err := spec.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
