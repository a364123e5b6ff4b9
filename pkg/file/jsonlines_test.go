package file

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

type paper struct {
	ID         int64
	JournalRef *string
	Tags       []string `json:"labels"`
	Seen       time.Time
}

func readPapers(t *testing.T, opts steptest.Options, inputs ...Input) steptest.Result[paper] {
	t.Helper()
	return steptest.Run[paper](t, step.Chunk("read", func(inputs []Input) step.Pipeline {
		return step.Pipe(JSONLines[paper](Whole(inputs...)), step.Same, Rolling(AppendJSONLine[paper]))
	}).With(step.Options{ChunkItems: 1, MaxRejects: 99}), inputs, opts)
}

func TestJSONLinesFillsAPlainStruct(t *testing.T) {
	t.Parallel()
	first := inputOf(t, "\ufeff"+`{"id":9007199254740993,"journal_ref":"é\n","labels":["a"],"seen":"2024-01-31T00:00:00Z","more":{}}`+"\r\n\r\n")
	result := readPapers(t, steptest.Options{CrashAfterCommit: []int{1, 2}}, first, inputOf(t, gzipOf(t, `{"ID":2}`+"\n"+`{"journal-ref":null}`)))
	want := []paper{{9007199254740993, new("é\n"), []string{"a"}, time.Date(2024, 1, 31, 0, 0, 0, 0, time.UTC)}, {ID: 2}, {}}
	if result.Err != nil || !reflect.DeepEqual(result.Items, want) {
		t.Fatalf("%+v", result)
	}

	var written []byte
	for _, item := range want {
		var err error
		written, err = AppendJSONLine(written, item)
		noError(t, err)
	}
	if again := readPapers(t, steptest.Options{}, inputOf(t, string(written))); !reflect.DeepEqual(again.Items, want) {
		t.Errorf("%s reads back as %+v", written, again)
	}
}

func TestJSONLinesReadsAnyContent(t *testing.T) {
	t.Parallel()
	in := inputOf(t, "1\n2\n3\n")
	for want, content := range map[string]Content{"[1 2 3]": in, "[2]": Range{in, 1, 3}, "[1 2 3 1 2 3]": Whole(in, in), "[]": Whole()} {
		got := steptest.CheckReader(t, steptest.Env(t), func() step.Reader[int, Position[Offset]] { return JSONLines[int](content) })
		if fmt.Sprint(got) != want {
			t.Errorf("read %v, want %s", got, want)
		}
	}
}

func TestJSONLinesRejectsWithTheOrigin(t *testing.T) {
	t.Parallel()
	const good = `{"id":0}` + "\n"
	for _, bad := range []string{
		`{"id":`, `{"id":"1"}`, `{"id":1.5}`, `{"id":99999999999999999999}`, `{"id":1,"id":2}`, `{"id":1,"ID":2}`, `{"id":1} x`, `{}{}`,
		`[1]`, ` null `, "{\"journal_ref\":\"\xff\"}", `{"journal_ref":"\ud800"}`, `{"other":tru}`,
		`{}`, `{"other":1}`, `{"id":null}`, `{"id":1,"SEEN":null}`, `{"labels":["a", null]}`,
	} {
		in := inputOf(t, good+bad+"\n"+good)
		result := readPapers(t, steptest.Options{}, inputOf(t, good), in)
		want := step.Origin{Input: in.Location, Unit: "byte", Position: int64(len(good)), Raw: []byte(bad)}
		if result.Err != nil || len(result.Items) != 3 || len(result.Rejects) != 1 || !reflect.DeepEqual(result.Rejects[0].Origin, want) {
			t.Errorf("%s: %+v", bad, result)
		}
	}
}

func TestJSONLinesFailsOnAFileThatIsCutShort(t *testing.T) {
	t.Parallel()
	for _, end := range []string{`{"id":1`, `{"journal_ref":"a` + "\x00\x00", "\x00\x00"} {
		if result := readPapers(t, steptest.Options{}, inputOf(t, "{}\n"+end)); !strings.Contains(fmt.Sprint(result.Err), "ends in the middle") {
			t.Errorf("%q: %+v", end, result)
		}
	}
}

func TestAppendJSONLine(t *testing.T) {
	t.Parallel()
	got, err := AppendJSONLine([]byte("x"), map[string]string{"d": "", "c": "", "b": "<\n>", "a": "é"})
	if want := `x{"a":"é","b":"<\n>","c":"","d":""}` + "\n"; err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, item := range []any{math.NaN(), "\xff"} {
		if got, err := AppendJSONLine([]byte("x"), item); err == nil || string(got) != "x" {
			t.Errorf("%q gives %q, %v", item, got, err)
		}
	}
}

func TestCheckJSONLines(t *testing.T) {
	t.Parallel()
	for content, want := range map[string]string{
		"": "<nil>", "\ufeff{}\r\n": "<nil>", "oops\n{}\n": "<nil>",
		"[\n{},\n{}\n]": "a JSON array", "[{}]": "a JSON array", "{\n \"a\": 1\n}": "several lines",
		"\xff\xfe{\x00": "UTF-16", "<html>": "HTML", "{}\r{}\r": "CR alone", "a,b\n1,2\n": "no line",
	} {
		if err := CheckJSONLines(t.Context(), steptest.Env(t), inputOf(t, content)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v, want %s", content, err, want)
		}
	}
}

func TestJSONLinesTakesNullOnlyWhereItFits(t *testing.T) {
	t.Parallel()
	type Named struct{ FullName string }
	type tree struct {
		Named
		Any   any
		Kids  []*tree
		Sizes map[string][]int
	}
	for line, want := range map[string]string{
		`{"full_name":"null","any":[null],"kids":[null,{"kids":[ ]}],"sizes":{"a":null},"other":null}`: "",
		`{"full_name":""}`:                     "",
		`{"full_name":null}`:                   `"/full_name" is null`,
		`{"kids":[ {} , {"FULL-NAME":null} ]}`: `"/kids/1/FULL-NAME" is null`,
		`{"sizes":{"a":[1,null]}}`:             `"/sizes/a/1" is null`,
		`{"named":1}`:                          "no member",
	} {
		r := JSONLines[*tree](inputOf(t, line+"\n"))
		noError(t, r.Open(t.Context(), steptest.Env(t), Position[Offset]{}))
		if _, err := r.Read(t.Context()); step.IsReject(err) != (want != "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v, want %q", line, err, want)
		}
		noError(t, r.Close())
	}
}

type unopenable struct {
	step.Reader[Line, Offset]
	err error
}

func (u unopenable) Open(context.Context, *step.Env, Offset) error { return u.err }

func TestConcatFailsOnARangeThatDoesNotOpen(t *testing.T) {
	t.Parallel()
	good, bad := inputOf(t, "1\n"), inputOf(t, "2\n")
	for _, cause := range []error{step.Reject(errors.New("bad header")), step.ErrFilter, step.ErrEnd} {
		result := steptest.Run[Line](t, step.Chunk("read", func(step.None) step.Pipeline {
			return step.Pipe(Concat(Whole(good, bad, good), func(r Range) step.Reader[Line, Offset] {
				if r.Input == bad {
					return unopenable{err: cause}
				}
				return Lines(r)
			}), step.Same, step.WriterFunc[Line](nil))
		}).With(step.Options{MaxRejects: 9}), step.None{}, steptest.Options{})
		if !strings.Contains(fmt.Sprint(result.Err), bad.Location+": "+cause.Error()) {
			t.Errorf("%v: %+v", cause, result)
		}
	}
}
