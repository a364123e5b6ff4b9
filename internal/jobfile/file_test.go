package jobfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/windrow-batch/windrow/internal/flow"
)

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "job.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// wantMistakes expects exactly these, each as "LINE:COLUMN words of the message".
func wantMistakes(t *testing.T, text string, words []string, want ...string) {
	t.Helper()
	_, err := Check(save(t, text), words)
	got, ok := errors.AsType[*Mistakes](err)
	if !ok || !errors.Is(err, flow.ErrRefused) || len(got.List) != len(want) {
		t.Errorf("got %v\nwant %q", err, want)
		return
	}
	for i, m := range got.List {
		if place, says, _ := strings.Cut(want[i], " "); place != fmt.Sprintf("%d:%d", m.Line, m.Column) || !strings.Contains(m.Message, says) {
			t.Errorf("got %+v, want %s", m, want[i])
		}
	}
}

func TestAllMistakesAreReportedTogether(t *testing.T) {
	t.Parallel()
	wantMistakes(t, `job: my job
params:
  day: {required: true, default: x}
colour: red
steps:
  - name: a
    sql: |
      SELECT 'é', @day;
      SELECT 'é', @dya;
      COMMIT
  - name: a
    from: {file: "in/${nope}.csv", fromat: csv}
    to: {table: t}
  - name: b
    from: {file: a.csv}
    to: {table: t, mode: merge}
    partitions: many
  - parallel:
      - name: c
        from: {table: t}
        to: {files: t.csv, format: jsonl}
        max_rejects: 1
      - name: d
      - {sql: SELECT 1, sql: SELECT 2}
      - name: e
        sql: >
          DELETE FROM t -- old ones
          WHERE old
`, nil, "1:6 not a name", "3:19 either required", `4:1 unknown key "colour"`, "9:19 @dya is not a parameter; the job has", "10:7 leave out COMMIT",
		"11:11 line 6 is named", "12:22 ${nope}", `12:36 unknown key "fromat"`, `16:26 mode is "merge"`, "17:17 whole number",
		"21:36 must end in .jsonl", `22:9 unknown key "max_rejects"`, "23:9 needs sql", "24:9 name is missing", "24:25 given twice", "26:14 would hide")
}

func TestMistakesOfShape(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"# nothing\n": "1:1 empty", "- a": "1:1 keys with values", "job: j": "1:1 steps is missing", "job: j\nsteps: []": "2:8 empty",
		"job: j\nsteps: [{name: a, sql: b}]\nparams: {p: {default: password=a}}": "3:23 holds a password",
		"job: j\nsteps:\n\t- a": "3:1 tabs", "job: j\nsteps:\n- from: {file: ${x}}": "3:16 put quotes",
		"job: j\nsteps: [{name: a, sql: b}]\n---\njob: k": "3:1 second document", "job: j\nsteps: &s [*s]": "2:12 alias",
		"job: j\nsteps:\n- {name: a, from: {file: a}, to: {table: t, key: [a]}}": "3:3 only with the mode upsert",
	} {
		wantMistakes(t, text, nil, want)
	}
}

const substituting = `job: j
params: {t: , day: , out: {default: /out}, null_text: {default: 007}, n: {default: 2, one_of: [2, 4]}}
steps:
  - name: load
    from: {file: "/in/${day}$${day}.csv", nulls: [no, "${null_text}"]}
    to: {table: "raw_${t}"}
    partitions: ${n}
  - name: export
    from: {query: "SELECT * FROM t WHERE a = @null_text;"}
    to: {files: "${out}/${day}.csv"}
`

func TestValuesStayValues(t *testing.T) {
	t.Parallel()
	const odd = "\"], x: {'${t}\n# "
	f, err := readFile(save(t, substituting), []string{"t=a", "day=" + odd})
	if err != nil {
		t.Fatal(err)
	}
	in, out := f.Steps[0], f.Steps[1].Export
	got := []any{in.Files, in.Load.Nulls, in.Load.Table, in.Partitions, out.Query, out.Args, out.Out}
	want := []any{[]string{"/in/" + odd + "${day}.csv"}, []string{"no", "007"}, "raw_a", 2, "SELECT * FROM t WHERE a =  $1", []string{"007"}, "/out/" + odd + ".csv"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	wantMistakes(t, substituting, []string{"t=a; DROP TABLE b", "day=../b", "out="}, "5:23 name a folder", "6:22 only letters", "10:18 root folder", "10:25 name a folder")
	wantMistakes(t, substituting, []string{"t=a.b"}, "6:22 only letters")
}

func TestParametersAreChecked(t *testing.T) {
	t.Parallel()
	path := save(t, substituting)
	for words, want := range map[string]string{
		"t=a": "day is required", "t=a day=": "is empty", "t=a t=b": "twice", "x=1": `no parameter "x"`, "t": "name=value",
		"t=a day=1 n=3": "one of 2, 4", "x=postgres://u:secret@h/d": "holds a password", "t=a day=\xff": "not UTF-8",
	} {
		if _, _, err := Open(path, strings.Fields(words)); !errors.Is(err, flow.ErrRefused) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %s", words, err, want)
		}
	}
	if outline, err := Check(path, nil); err != nil || len(outline.Params) != 5 || len(outline.Steps) != 2 {
		t.Errorf("with no values: got %+v, %v", outline, err)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	t.Parallel()
	const clean = "job: j\nsteps:\n  - name: a\n    sql: |\n      SELECT 'é\n      '\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{clean, "\ufeff" + windows, wide, clean + "---\n"} {
		if f, err := readFile(save(t, text), nil); err != nil || !reflect.DeepEqual(f.Steps[0].SQL, []statement{{SQL: "SELECT 'é\n'", Line: 5}}) {
			t.Errorf("%q: got %+v, %v", text, f.Steps, err)
		}
	}
	for text, want := range map[string]string{strings.Replace(clean, "é", "\xe9", 1): ":5: the text is not UTF-8", strings.Repeat("#\n", maxFileBytes): "over 1 MiB"} {
		if _, err := Check(save(t, text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
