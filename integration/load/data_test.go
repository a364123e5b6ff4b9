package load

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	rig.Must(t, err)
	return content
}

func TestRefresh(t *testing.T) {
	before, after := pgtest.SharedData(t, "arxiv/refresh-before.jsonl"), pgtest.SharedData(t, "arxiv/refresh-after.jsonl")
	s := newSite(t, ``)
	s.completes(s.again(before, "--table t"), all(1000))
	s.holds("(SELECT count(doi) FROM t)", "(660)")
	s.completes(s.again(after, "--table t --mode upsert --key id"), counts{Read: 1000, Written: 1000, Changed: 7, Unchanged: 993})
	s.holds("(SELECT count(*), count(doi) FROM t)", "(1000,663)")
}

func TestRealFiles(t *testing.T) {
	data := pgtest.SharedData(t, ".")
	s := newSite(t, ``)
	s.completes(s.again(filepath.Join(data, "arxiv/sample.jsonl"), "--table sample --partitions 5"), all(2402))
	s.holds("(SELECT count(doi) FROM sample)", "(1469)")
	for table, want := range map[string][2]int{"castle-solutions": {1349, 11}, "tate-artists": {3532, 9}} {
		path := filepath.Join(data, "csv", table+".csv")
		s.completes(s.again(path, "--partitions 7 --table "+table), all(want[0]))
		s.holds(fmt.Sprintf(`(SELECT count(*) FROM information_schema.columns WHERE table_name = '%s')`, table), fmt.Sprintf("(%d)", want[1]))

		// Postgres's own reader is the reference.
		s.Exec(fmt.Sprintf(`DROP TABLE IF EXISTS copied; CREATE TABLE copied (LIKE %q)`, table))
		conn := s.Connect()
		_, err := conn.PgConn().CopyFrom(t.Context(), bytes.NewReader(read(t, path)), "COPY copied FROM STDIN (FORMAT csv, HEADER)")
		rig.Must(t, err)
		rig.Must(t, conn.Close(t.Context()))
		s.holds(fmt.Sprintf(`(TABLE copied EXCEPT ALL TABLE %q)`, table), "")
	}
}

func TestSpectrum(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(pgtest.SharedData(t, "csv/spectrum"), "*.csv"))
	rig.Must(t, err)
	s := newSite(t, ``)
	for i, path := range paths {
		s.again(path, fmt.Sprint("--table t", i)).Exits(0)
		want := string(read(t, strings.TrimSuffix(path, "csv")+"json"))
		got := rig.Value[string](s.Site, fmt.Sprintf(`
			SELECT CASE WHEN loaded = $1::text::jsonb THEN '' ELSE loaded::text END
			FROM (SELECT jsonb_agg((SELECT jsonb_object_agg(key, value) FROM json_each_text(to_json(t))) ORDER BY ctid) FROM t%d t) AS r(loaded)`, i), want)
		if got != "" {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func TestEveryJSONDocumentLoadsWhole(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(pgtest.SharedData(t, "json"), "*.json"))
	rig.Must(t, err)
	s := newSite(t, `CREATE TABLE t (exact json, parsed jsonb)`)
	var documents []string
	for _, path := range paths {
		documents = append(documents, string(bytes.TrimSpace(read(t, path))))
	}
	s.completes(s.load("all.json", "["+strings.Join(documents, ",")+"]", "--table t --map exact=$"), all(95))
	if missing := rig.Value[[]string](s.Site, `SELECT ARRAY(SELECT unnest($1::text[]) EXCEPT ALL SELECT exact::text FROM t)`, documents); len(missing) > 0 {
		t.Errorf("altered: %q", missing)
	}
	s.completes(s.again("all.json", "--table t --map parsed=$ --mode replace --max-rejects 2"), counts{Read: 95, Written: 93, Rejected: 2})
}
