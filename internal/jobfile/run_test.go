package jobfile_test

import (
	"bytes"
	"encoding/csv"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const exitFailed, exitRefused, exitAlreadyCompleted = 1, 2, 4

func want(t *testing.T, s rig.Site, query, value string) {
	t.Helper()
	if got := rig.Value[string](s, "SELECT coalesce(string_agg(v::text, ' '), '') FROM ("+query+") AS q(v)"); got != value {
		t.Errorf("%s: got %q, want %q", query, got, value)
	}
}

func readFile(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	rig.Must(t, err)
	return content
}

func run(s rig.Site, text string, more ...string) *rig.Process {
	return s.Manager(append([]string{"run", s.Write("job.yaml", []byte(text))}, more...)...)
}

func checkPapers(t *testing.T, s rig.Site) {
	t.Helper()
	want(t, s, "SELECT id || '=' || (raw->>'pages') FROM paper ORDER BY id", "0704.0010=14 hep-th/9901001=40")
	records, err := csv.NewReader(bytes.NewReader(readFile(t, s.Dir, "export", "paper-00001.csv"))).ReadAll()
	rig.Must(t, err)
	var exported []string
	for _, record := range records {
		exported = append(exported, strings.Join(record, "|"))
	}
	want(t, s, "SELECT 'id|doi|title' UNION ALL (SELECT concat_ws('|', id, doi, title) FROM paper ORDER BY n)", strings.Join(exported, " "))
}

func TestTheExample(t *testing.T) {
	t.Parallel()
	s, example := rig.New(t), filepath.Join(rig.Root, "examples", "jobfile")
	words := []string{"run", filepath.Join(example, "papers.yaml"), "file=" + filepath.Join(example, "papers.jsonl"), "--json"}
	var names []string
	for _, step := range rig.Decode[rig.Report](s.Manager(words...).Exits(0)).Steps {
		names = append(names, step.Name)
	}
	if got := strings.Join(names, " "); got != "prepare load keep-published export" {
		t.Errorf("the steps are %s", got)
	}
	s.Write("copy.jsonl", readFile(t, example, "papers.jsonl"))
	s.Manager("run", words[1], "file=copy.jsonl", "out=export/").Exits(exitAlreadyCompleted)
	checkPapers(t, s)
}

func TestStockProcessesNeedNoCopy(t *testing.T) {
	t.Parallel()
	s, example := rig.Distributed(t), filepath.Join(rig.Root, "examples", "jobfile")
	elsewhere := s
	elsewhere.Dir = rig.Bare(t).Dir
	elsewhere.Manager("serve", "--listen", "127.0.0.1:0").Await("manager ready")
	s.Write("papers.jsonl", readFile(t, example, "papers.jsonl"))
	run(s, string(readFile(t, example, "papers.yaml")), "file=papers.jsonl", "--detach").Exits(0)
	rig.Must(t, os.Remove(filepath.Join(s.Dir, "job.yaml")))
	elsewhere.Worker()
	s.Await("SELECT ended_at IS NOT NULL FROM windrow.windrow_execution")
	want(t, s, "SELECT status FROM windrow.windrow_execution", "COMPLETED")
	checkPapers(t, s)
}

func TestParametersAreBoundAndSettingsEndWithTheirStep(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	const note = `'); DROP TABLE t; -- @day $1 \`
	run(s, `job: j
params: {note: , day: {default: 2024-03-31}}
steps:
  - name: a
    sql: |
      CREATE TABLE t (v text, d date);
      INSERT INTO t VALUES (@note, @day), ('@note;', @day::date + 1), (@day, NULL); -- @note;
      SELECT set_config('job.note', @note, true);
      DO $$ BEGIN INSERT INTO t (v) VALUES (length(current_setting('job.note'))); END $$;
      CREATE TEMP TABLE t (v text);
      SET search_path = pg_catalog
  - name: b
    sql: INSERT INTO t (v) VALUES ('later')
`, "note="+note, "--slots", "1").Exits(0)
	want(t, s, "SELECT concat_ws('/', v, d) FROM t", note+"/2024-03-31 @note;/2024-04-01 2024-03-31 30 later")
}

func TestMendedSQLResumes(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	const broken = `job: j
steps:
  - name: a
    sql: CREATE TABLE t (n int); INSERT INTO t VALUES (1)
  - name: b
    sql: |
      INSERT INTO t VALUES (2);
      INSERT INTO t
        SELECT three
`
	mended := strings.Replace(broken, "three", "3", 1)
	run(s, broken).Exits(exitFailed).Says("line 9 of the job file", `"three" does not exist`)
	run(s, strings.Replace(mended, "(1)", "(10)", 1)).Exits(exitFailed).Says("step a has been edited")
	run(s, strings.Replace(mended, "name: b", "name: c", 1)).Exits(exitRefused).Says("--again")
	want(t, s, "TABLE t", "1")
	run(s, strings.Replace(mended, "(1)", " (1) -- the first", 1)).Exits(0).Says("resuming")
	run(s, mended).Exits(exitAlreadyCompleted)
	run(s, mended+"params: {added: {default: 1}}").Exits(exitAlreadyCompleted)
	want(t, s, "TABLE t", "1 2 3")
}

func TestRestartUsesTheStoredDefinition(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	run(s, "job: j\nparams: {n: }\nsteps: [{name: a, sql: INSERT INTO t VALUES (@n)}]", "n=5").Exits(exitFailed)
	rig.Must(t, os.Remove(filepath.Join(s.Dir, "job.yaml")))
	s.Exec("CREATE TABLE t (n int)")
	s.Manager("restart", "1", "n=6").Exits(exitRefused)
	s.Manager("restart", "1").Exits(0)
	want(t, s, "TABLE t", "5")
}

func TestParallelLoadsWithTheirOwnTuning(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write("in.csv", []byte("n\n1\n2\nx\n4\n5\n6\n"))
	const text = `job: j
steps:
  - {name: prepare, sql: CREATE SCHEMA s; CREATE TABLE s.a (n int); CREATE TABLE s.b (n int)}
  - parallel:
      - {name: a, from: {file: in.csv}, to: {table: s.a}, partitions: 3, max_rejects: 1}
      - steps:
          - {name: b, from: {file: "*.csv"}, to: {table: s.b}, partitions: 2}
          - {name: double, sql: UPDATE s.b SET n = 2 * n}
`
	run(s, text).Exits(exitFailed).Says("step b")
	want(t, s, "SELECT sum(n) FROM s.a", "18")
	run(s, strings.Replace(text, "partitions: 2", "max_rejects: 1", 1)).Exits(0).Says("resuming")
	run(s, text).Exits(exitAlreadyCompleted)
	want(t, s, "SELECT sum(n) FROM s.a UNION ALL SELECT sum(n) FROM s.b", "18 36")
	want(t, s, `SELECT count(*) FROM windrow.windrow_step s JOIN windrow.windrow_partition p ON step_id = s.id WHERE name IN ('a', 'b') GROUP BY name ORDER BY name`, "3 2")
}

func TestAMendedInputStartsAfreshOnlyIfNothingDoubles(t *testing.T) {
	t.Parallel()
	for more, exit := range map[string]int{"": 0, "; INSERT INTO log VALUES (1)": exitRefused} {
		s := rig.New(t)
		s.Exec("CREATE TABLE log (n int)")
		text := "job: j\nsteps:\n- {name: a, sql: CREATE TABLE IF NOT EXISTS t (n int)" + more +
			"}\n- {name: b, from: {file: in.csv}, to: {table: t}, chunk_size: 1, partitions: 1}"
		s.Write("in.csv", []byte("n\n1\n2\nx\n"))
		run(s, text).Exits(exitFailed)
		s.Write("in.csv", []byte("n\n1\n2\n3\n"))
		if run(s, text).Exits(exit); exit == 0 {
			want(t, s, "SELECT n FROM t ORDER BY n", "1 2 3")
		} else {
			want(t, s, "TABLE log", "1")
		}
	}
}

func TestValidate(t *testing.T) {
	t.Parallel()
	s := rig.Bare(t)
	s.Manager("validate", filepath.Join(rig.Root, "examples", "jobfile", "papers.yaml")).Exits(0).Await("file=TEXT [out=TEXT]")
	s.Write("bad.yaml", []byte("job: j\nsteps:\n  - name: a\n    sql: SELECT @x\n    colour: red\n"))
	for _, verb := range []string{"validate", "run"} {
		s.Manager(verb, "bad.yaml").Exits(exitRefused).Says("bad.yaml:4:17: @x", `bad.yaml:5:5: unknown key "colour"`)
	}
	got := rig.Decode[struct{ Mistakes []struct{ Line, Column int } }](s.Manager("validate", "bad.yaml", "--json").Exits(exitRefused))
	if len(got.Mistakes) != 2 || got.Mistakes[1].Line != 5 {
		t.Errorf("got %+v", got)
	}
}
