package windrow_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func saved(t *testing.T, text string) file.Input {
	t.Helper()
	path := filepath.Join(t.TempDir(), "in.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file.Input{Location: path}
}

var loadNumbers = step.Chunk("load", func(part file.Range) step.Pipeline {
	type number struct{ N int64 }
	return step.Pipe(file.JSONLines[number](part), step.Same, pg.CopyStructs[number]("numbers"))
})

func TestExecBindsParameters(t *testing.T) {
	t.Parallel()
	type params struct {
		Text   string `json:"note"`
		N      int
		Day    time.Time
		Wait   time.Duration
		Tags   []string
		Absent []string
		File   file.Input
	}
	db := windrowtest.Database(t)
	j := job.New("j", pg.Exec[params]("keep", `
		CREATE TABLE kept (note text, n int, day date, wait interval, tags text[], absent text[], file text, quoted text); -- @nobody;
		INSERT INTO kept VALUES (@note, @n, @day, @wait, @tags, @absent, @file, $$@n;$$);
		UPDATE kept SET n = n + @n`))
	p := params{Text: "'); DROP TABLE kept; --", N: 21, Day: time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC), Wait: 90 * time.Second, Tags: []string{"a,b", "c"}, File: saved(t, "x")}
	run(t, db, j, p, windrow.Completed)
	got := windrowtest.Column[string](t, db, `SELECT concat_ws('|', note, n, day, wait, tags, absent, file, quoted) FROM kept`)
	if want := p.Text + `|42|2024-02-29|00:01:30|{"a,b",c}|{}|` + p.File.Location + "|@n;"; !slices.Equal(got, []string{want}) {
		t.Errorf("got %q, want %q", got, want)
	}

	for sql, want := range map[string]string{"SELECT 1;\nSELECT @text": "line 2 of its SQL: @text", "COMMIT": "leave out COMMIT"} {
		if err := job.New("j", pg.Exec[params]("wrong", sql)).Compile().Problem; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a mistake that says %q", sql, err, want)
		}
	}
}

// level is a parameter with a spelling of its own.
type level int

func (l level) MarshalText() ([]byte, error) { return []byte(strings.Repeat("*", int(l))), nil }

func (l *level) UnmarshalText(text []byte) error {
	*l = level(len(text))
	return nil
}

func TestExecBindsAValueAsItIsTyped(t *testing.T) {
	t.Parallel()
	type params struct {
		N      int
		Share  float64
		Large  float64
		On     bool
		Level  level
		Levels []level
		Counts []int
		Shares []float64
	}
	p := params{N: 7, Share: 2.5, Large: 3e9, On: true, Level: 2, Levels: []level{1, 3}, Counts: []int{1, 2}, Shares: []float64{0.5}}
	db := windrowtest.Database(t)
	run(t, db, job.New("fits", pg.Exec[params]("keep", `CREATE TABLE kept (v text);
		INSERT INTO kept SELECT concat_ws('|', 'n' || @n, @share::numeric, @large::bigint, @on::bool, @level::text, @levels::text[], @counts::int[], @shares::real[])`)),
		p, windrow.Completed)
	if got, want := windrowtest.Column[string](t, db, `TABLE kept`), "n7|2.5|3000000000|t|**|{*,***}|{1,2}|{0.5}"; !slices.Equal(got, []string{want}) {
		t.Errorf("got %q, want %q", got, want)
	}
	for name, sql := range map[string]string{"one": `SELECT 2 >= @share`, "list": `SELECT 0 = ANY(@shares)`} {
		report, _ := windrowtest.Run(t, db, job.New(name, pg.Exec[params]("compare", sql)), p)
		if !strings.Contains(report.Error, "22P02") {
			t.Errorf("%s: the error is %q, want a refusal to take a fraction for an integer", sql, report.Error)
		}
	}
}

func TestSplitterTakesTheOnlyFileParameter(t *testing.T) {
	t.Parallel()
	db, a, b := numbersDatabase(t), saved(t, `{"n":0}`), saved(t, `{"n":1}`)
	type two struct{ A, B file.Input }
	if report := run(t, db, job.New("two", partition.Each(file.Splitter[two](), loadNumbers)), two{a, b}, windrow.Failed); !strings.Contains(report.Error, "needs one file parameter") {
		t.Errorf("the error is %q", report.Error)
	}
	type list struct{ Files []file.Input }
	run(t, db, job.New("list", partition.Each(file.Splitter[list](), loadNumbers)), list{[]file.Input{a, b}}, windrow.Completed)
	expectNumbers(t, db, 2)
}

func TestWithKeepsEarlierOptionsAndRejectsCanBeRead(t *testing.T) {
	t.Parallel()
	type params struct{ File file.Input }
	tr := failing(nil)
	load := loadNumbers.With(step.Options{MaxRejects: 2}).With(step.Options{ChunkItems: 1})
	j := job.New("j", partition.Each(file.Splitter[params](), load)).
		With(job.Options{Hooks: step.Hooks{BeforeJob: func(context.Context, *step.Env) error { return tr.visit("before") }}}).
		With(job.Options{Hooks: step.Hooks{AfterJob: func(context.Context, *step.Env, error) error { return tr.visit("after") }}})
	client := windrowtest.Client(t, numbersDatabase(t), j)
	report := wait(t, start(t, client, j, params{saved(t, "{\"n\":0}\n\xff\n{\"n\":1}\n{\n")}), windrow.Completed)
	tr.expect(t, "before", "after")

	var got []string
	for r, err := range client.Rejects(t.Context(), report.ID) {
		got = append(got, fmt.Sprintf("%s %s line %d byte %d %q %v", r.Step, r.Phase, r.Line, r.Position, r.Raw, err))
	}
	if want := []string{`load read line 2 byte 8 "\xff" <nil>`, `load read line 4 byte 18 "{" <nil>`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, err := range client.Rejects(t.Context(), report.ID) {
		if err == nil {
			break // after which the loop must not be called again
		}
		t.Error(err)
	}
	var missing error
	for _, missing = range client.Rejects(t.Context(), report.ID+1) {
		continue
	}
	if !errors.Is(missing, windrow.ErrRefused) {
		t.Errorf("a run that does not exist gives %v", missing)
	}
}
