package file

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/text/encoding/unicode"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func savedInput(t testing.TB, env *step.Env, name, content string) Input {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	in, err := describe(t.Context(), env, Input{Location: path})
	if err != nil {
		t.Fatal(err)
	}
	return in
}

func gzipText(t testing.TB, text string) string {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write([]byte(text)); err != nil || w.Close() != nil {
		t.Fatal("cannot pack", err)
	}
	return packed.String()
}

func csvStep[T any](process func(context.Context, Row) (T, error)) step.Step[CSVRange] {
	return step.Chunk("read", func(r CSVRange) step.Pipeline {
		return step.Pipe(CSV(r), process, step.WriterFunc(func(context.Context, pgx.Tx, []T) error { return nil }))
	}).With(step.Options{MaxRejects: 10})
}

// csvOutcome is what became of one record. A failure is the last.
type csvOutcome struct {
	At     int64
	Kind   string // row, reject or failure
	Values []*string
	Raw    string
	Reason string
}

func (o csvOutcome) String() string {
	if o.Kind != "row" {
		return o.Kind + ": " + o.Reason
	}
	cells := make([]string, len(o.Values))
	for i, value := range o.Values {
		if cells[i] = "NULL"; value != nil {
			cells[i] = *value
		}
	}
	return strings.Join(cells, "|")
}

func (o csvOutcome) with(fields [][]byte) csvOutcome {
	for i := range fields {
		if o.Values = append(o.Values, nil); fields[i] != nil {
			o.Values[i] = new(string(fields[i]))
		}
	}
	return o
}

// readCSVRanges reads a single range row by row, and skims most rows of several.
func readCSVRanges(t testing.TB, env *step.Env, window int, ranges ...CSVRange) (outcomes []csvOutcome) {
	t.Helper()
	for _, span := range ranges {
		r := &keptRows{csvReader: &csvReader{span: span, windowReader: windowReader{size: window}}}
		if err := r.Open(t.Context(), env, Offset{}); err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		for {
			r.Skim(func(row *Row) bool {
				if len(ranges) == 1 || row.Offset%5 == 0 {
					return false
				}
				end, _ := r.parser.parse(r.buf, r.marks, r.pos, r.eof)
				outcomes = append(outcomes, csvOutcome{At: row.Offset, Kind: "row", Raw: string(r.buf[r.pos:end])}.with(row.Fields))
				return true
			})
			row, err := r.Read(t.Context())
			if errors.Is(err, step.ErrEnd) {
				break
			}
			o := csvOutcome{At: r.Origin().Position, Kind: "row", Raw: string(r.Origin().Raw)}
			if err != nil {
				if o.Kind, o.Reason = "reject", err.Error(); strings.HasPrefix(o.Reason, span.Input.Location) {
					return append(outcomes, csvOutcome{At: o.At, Kind: "failure", Reason: o.Reason})
				}
			}
			outcomes = append(outcomes, o.with(row.Fields))
		}
	}
	return outcomes
}

// checkEveryCut fails t unless a cut near any byte gives the outcomes of a serial read.
func checkEveryCut(t testing.TB, env *step.Env, whole CSVRange, serial []csvOutcome) {
	t.Helper()
	tried := map[int64]bool{}
	for target := whole.Dialect.Start + 1; target < whole.Input.Size; target++ {
		cut, err := nextCSVRecord(t.Context(), env, whole, target, 1+target%7)
		if err != nil || cut <= target {
			t.Fatalf("cut after %d = %d, %v", target, cut, err)
		}
		if tried[cut] {
			continue
		}
		tried[cut] = true
		left, right := whole, whole
		left.End, right.Start = cut, cut
		if got := readCSVRanges(t, env, []int{16, 4096}[len(tried)%2], left, right); !reflect.DeepEqual(got, serial) {
			t.Fatalf("cut at %d for %d:\n got %q\nwant %q", cut, target, got, serial)
		}
	}
}

func TestCSVReadsWhatWasWritten(t *testing.T) {
	t.Parallel()
	utf16, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String("a\tb\r\né\t\"x\ny\"\r\n3\t𝄞\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		text    string
		want    []string // a reason need only begin so, or end so for a failure
		options CSVOptions
		limit   int
	}{
		"quoted newline":      {text: "1,\"a\n2,b\nc\"\n3,d\n", want: []string{"1|a\n2,b\nc", "3|d"}, options: CSVOptions{NoHeader: true}},
		"one column":          {text: "n\na\n\nb\n\n\r\n", want: []string{"a", "NULL", "b"}},
		"many empty lines":    {text: "n\n" + strings.Repeat("\n", 40) + "b" + strings.Repeat("\n", 40), want: append(slices.Repeat([]string{"NULL"}, 40), "b")},
		"quoted CRLF":         {text: "\ufeffid,v\r\n1,\"a\r\nb\"\r\n", want: []string{"1|a\r\nb"}},
		"lone CR":             {text: "a,b\r1,\"x\ry\"\r2,z\r\n3,w", want: []string{"1|x\ry", "2|z", "3|w"}},
		"CR CR LF":            {text: "n\r\r\na\r\r\nb\r\r\n", want: []string{"a", "b"}},
		"stray CR":            {text: "n\na\rb\nc\n", want: []string{"reject: the row has a carriage return", "c"}},
		"NULL and empty":      {text: "a,b\n,\"\"\n\"\",\n", want: []string{"NULL|", "|NULL"}},
		"blank rows":          {text: "a,b\n\n,\n,,,\n  \n1,2\n,\n", want: []string{"1|2"}},
		"rows of NULLs":       {text: "a,b\n,\n\n1,2\n", want: []string{"NULL|NULL", "1|2"}, options: CSVOptions{NullRows: true}},
		"ragged":              {text: "a,b\n1,2,3\n x ,4\n5\n", want: []string{"reject: the row has 3 fields, not 2", " x |4", "reject: the row has 1"}},
		"quotes":              {text: "a,b\n5\" nail,\"\"\"x\"\"\"\n6\"\",y\"\n", want: []string{`5" nail|"x"`, `6""|y"`}},
		"text after quote":    {text: "n,v\n1,ok\n2,\"x\"y\n3,ok\n", want: []string{"1|ok", "reject: the quote at byte 11 is closed in", "3|ok"}},
		"cut short":           {text: "n,v\n1,ok\n2,\"x\n", want: []string{"1|ok", "reject: the quote at byte 11 is never closed"}},
		"open quote":          {text: "n,v\n1,ok\n2,\"x\n3,ok\n", want: []string{"1|ok", "the quote at byte 11 is never closed, and takes in the rows below it"}},
		"closed by a later":   {text: "n,v\n1,\"x\n2,ok\n3,\"y\"\n", want: []string{"at byte 6 is closed in the middle of a field, and takes in the rows below it"}},
		"open past the limit": {text: "n,v\n1,\"x\n" + strings.Repeat("2,ok\n", 30), limit: 20, want: []string{"row at byte 4 has a quote that is not closed within the limit of 20 bytes"}},
		"over the limit":      {text: "n,v\n1,\"" + strings.Repeat("x\n", 50) + "\"\n2,ok\n", limit: 20, want: []string{"reject: the record is longer", "2|ok"}},
		"not UTF-8":           {text: "n,v\n1,caf\xe9\n2,é\n", want: []string{`reject: column "v" holds bytes that are not UTF-8`, "2|é"}},
		"Windows-1252":        {text: "n,v\n1,caf\xe9\n2,\x80\n", want: []string{"1|café", "2|€"}, options: CSVOptions{Encoding: "latin1"}},
		"wrong encoding":      {text: "n,v\n1,\x81 \n", want: []string{`reject: column "v" holds bytes that are not shift_jis`}, options: CSVOptions{Encoding: "sjis"}},
		"UTF-16":              {text: utf16, want: []string{"é|x\ny", "3|𝄞"}},
		"gzip":                {text: gzipText(t, "a;b\n1;\"x\ny\"\n2;z\n"), want: []string{"1|x\ny", "2|z"}},
		"only a header":       {text: "a,b"},
		"empty":               {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := steptest.Env(t)
			env.Engine.Settings.MaxRecordBytes = c.limit
			in := savedInput(t, env, "in.csv", c.text)
			ranges, err := SplitCSV(t.Context(), env, c.options, in)
			if err != nil {
				t.Fatal(err, flow.HintOf(err))
			}
			got := readCSVRanges(t, env, textWindowSize, ranges...)
			if !slices.EqualFunc(got, c.want, func(o csvOutcome, want string) bool {
				return o.String() == want || o.Kind == "reject" && strings.HasPrefix(o.String(), want) || o.Kind == "failure" && strings.HasSuffix(o.Reason, want)
			}) {
				t.Fatalf("got %q, want %q", got, c.want)
			}
			if len(ranges) == 0 {
				return
			}
			whole := CSVRange{Range{Input: in}, ranges[0].Dialect}
			if in.Packing == "" && whole.Dialect.Encoding == "" {
				checkEveryCut(t, env, whole, got)
			}

			// The engine must agree on what is a reject and what a failure.
			result := steptest.Run[Row](t, csvStep(step.Same[Row]), whole, steptest.Options{Env: env})
			failed := len(got) > 0 && got[len(got)-1].Kind == "failure"
			if (result.Err != nil) != failed || !failed && result.Counts.Read != int64(len(got)) {
				t.Fatalf("the step read %d records of %d: %v", result.Counts.Read, len(got), result.Err)
			}
			if !failed {
				steptest.CheckReader(t, env, func() step.Reader[Row, Offset] { return CSV(whole) })
			}
		})
	}
}

func TestCSVPartitionsGiveTheSameRows(t *testing.T) {
	t.Parallel()
	text, want := "n,v\n", []string{}
	for i := range 30 {
		value := strings.Repeat("7,x\n", i*i%11)
		text, want = text+fmt.Sprintf("%d,\"%s\"\n", i, value), append(want, fmt.Sprintf("%d|%s", i, value))
	}
	env := steptest.Env(t)
	in := savedInput(t, env, "in.csv", text)
	for n := 1; n <= 40; n++ {
		env.Grid, env.Engine.Settings.Partitions = 2*n, 2*n
		ranges, err := SplitCSV(t.Context(), env, CSVOptions{}, in, in)
		if err != nil || len(ranges) < 2*min(n, 10) {
			t.Fatalf("%d partitions: %d ranges, %v", n, len(ranges), err)
		}
		if got := readCSVRanges(t, env, 64, ranges...); fmt.Sprint(got) != fmt.Sprint(slices.Repeat(want, 2)) {
			t.Fatalf("%d partitions: %q", n, got)
		}
	}
}

func readSharedCSV(t *testing.T, path string) (Dialect, []csvOutcome) {
	t.Helper()
	env := steptest.Env(t)
	env.Grid, env.Engine.Settings.Partitions = 7, 7
	ranges, err := SplitCSV(t.Context(), env, CSVOptions{}, Input{Location: path})
	if err != nil {
		t.Fatal(err)
	}
	rows := readCSVRanges(t, env, textWindowSize, ranges...)
	if bad := slices.IndexFunc(rows, func(o csvOutcome) bool { return o.Kind != "row" }); bad >= 0 {
		t.Fatal(rows[bad])
	}
	return ranges[0].Dialect, rows
}

func TestCSVOnPublishedFiles(t *testing.T) {
	t.Parallel()
	dir := pgtest.SharedData(t, "csv")
	for name, want := range map[string][2]int{"castle-solutions.csv": {1349, 11}, "tate-artists.csv": {3532, 9}} {
		if d, rows := readSharedCSV(t, filepath.Join(dir, name)); [2]int{len(rows), len(d.Columns)} != want {
			t.Errorf("%s: %d rows of %d columns, want %v", name, len(rows), len(d.Columns), want)
		}
	}
	paths, err := filepath.Glob(filepath.Join(dir, "spectrum", "*.csv"))
	if len(paths) == 0 {
		t.Fatal("no spectrum files", err)
	}
	for _, path := range paths {
		var got, want []map[string]string
		expected, err := os.ReadFile(strings.TrimSuffix(path, ".csv") + ".json")
		if err = errors.Join(err, json.Unmarshal(expected, &want)); err != nil {
			t.Fatal(err)
		}
		d, rows := readSharedCSV(t, path)
		for i, row := range rows {
			got = append(got, map[string]string{})
			for column, name := range d.Columns {
				got[i][name] = *row.Values[column]
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}
