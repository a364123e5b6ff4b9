package file

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

const sampleArray = "[\r\n  {\"a\": \"]},\\\"\\\\\",\n   \"b\": [1, {}]} ,\n\t\"é\", -1.5e3,null,[[]]\n]"

func readArray(t *testing.T, env *step.Env, text string, window int) (elements []string, err error) {
	t.Helper()
	r := &arrayReader{in: savedInput(t, env, "in.json", " "+text), windowReader: windowReader{size: window}}
	if err := r.Open(t.Context(), env, Offset{}); err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	take := func(line Line) bool {
		if !strings.HasPrefix(text[line.Offset-1:], string(line.Bytes)) {
			t.Fatalf("%q is not at byte %d of %q", line.Bytes, line.Offset, text)
		}
		elements = append(elements, string(line.Bytes))
		return true
	}
	for {
		r.Skim(func(line Line) bool { return window%2 == 0 && take(line) })
		line, err := r.Read(t.Context())
		if errors.Is(err, step.ErrEnd) {
			return elements, nil
		} else if err != nil {
			return elements, err
		}
		take(line)
	}
}

// checkArrayText holds the reader to encoding/json: text is a valid array exactly
// if it is read to the end and each element is valid.
func checkArrayText(t *testing.T, text string, window uint8) {
	got, err := readArray(t, steptest.Env(t), text, 4+int(window))
	valid := err == nil && !slices.ContainsFunc(got, func(element string) bool { return !json.Valid([]byte(element)) })
	var want []json.RawMessage
	wantValid := json.Unmarshal([]byte(text), &want) == nil && want != nil
	if valid != wantValid || valid && !slices.EqualFunc(got, want, func(a string, b json.RawMessage) bool { return a == string(b) }) {
		t.Fatalf("%q: got %q, %v; want %q", text, got, err, want)
	}
}

func TestJSONArrayAgreesWithEncodingJSON(t *testing.T) {
	t.Parallel()
	for i := range len(sampleArray) {
		checkArrayText(t, sampleArray, uint8(i))
		objects := `[{},{"a":"}"} ,` + "\n" + `{"b":[{}]},1,{}]`
		at := i % len(objects)
		checkArrayText(t, objects, uint8(i))
		checkArrayText(t, objects[:at]+objects[at+1:], 100)
		checkArrayText(t, objects[:at+1]+objects[at:], 100)
		checkArrayText(t, sampleArray[:i]+sampleArray[i+1:], uint8(i%9))
		checkArrayText(t, sampleArray[:i+1]+sampleArray[i:], uint8(i%9))
		if _, err := readArray(t, steptest.Env(t), sampleArray[:i], 8); !errors.Is(err, ErrCutShort) {
			t.Fatalf("cut at %d: %v", i, err)
		}
	}
}

func FuzzJSONArray(f *testing.F) {
	for _, text := range []string{sampleArray, "[]", "[1,]", "[1][2]", "[,1]"} {
		f.Add(text, uint8(0))
	}
	f.Fuzz(checkArrayText)
}

func TestJSONArrayResumesAndRejectsWhatIsTooLong(t *testing.T) {
	t.Parallel()
	text := "\ufeff[\"" + strings.Repeat(`\"]`, textWindowSize) + "\"," + sampleArray[1:] + "\n"
	for _, content := range []string{text, gzipText(t, text)} {
		env := steptest.Env(t)
		env.Engine.Settings.MaxRecordBytes = 100
		in := savedInput(t, env, "in.json", content)
		lines := steptest.CheckReader(t, env, func() step.Reader[Line, Offset] { return JSONArray(in) })
		if len(lines) != 5 || string(lines[4].Bytes) != "[[]]" {
			t.Fatalf("got %d elements", len(lines))
		}
	}
}

func TestAnElementOutlastsTheWindowThatItWasReadIn(t *testing.T) {
	t.Parallel()
	env := steptest.Env(t)
	var kept []Line
	for _, text := range []string{`["first"]`, `["other"]`, `[3]`} {
		r := JSONArray(savedInput(t, env, "in.json", text))
		if err := r.Open(t.Context(), env, Offset{}); err != nil {
			t.Fatal(err)
		}
		line, err := r.Read(t.Context())
		if err := errors.Join(err, r.Close()); err != nil {
			t.Fatal(err)
		}
		kept = append(kept, line)
	}
	if got := string(kept[0].Bytes) + string(kept[1].Bytes) + string(kept[2].Bytes); got != `"first""other"3` {
		t.Error(got)
	}
}
