package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/internal/pgtest"
)

var memberSeeds = []string{
	`{}`, ` { "a" : 1 , "a":-0.5e+3,"c":[true,false,null,{"d":[]}] } `, `{"\u0061\n":"\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00","é":""}`,
	`{"a":"\u0000","b":"\ud800","c":"\udc00\ud800x","d":"\ud800\u0041","e":"\\u0000\ufffd"}`, `{"\u0000":1,"\ud800":2}`,
	`{"long":"` + strings.Repeat("x", 61) + `\\","n":null}`, `[1]`, `{"a":01}`, "{\"a\":\"\xff\"}", "{\"a\":\"\t\"}",
}

// compareMembers holds EachMember and Text to what encoding/json makes of doc.
func compareMembers(t *testing.T, doc []byte) {
	t.Helper()
	var names [][]byte
	var values []Value
	err := EachMember(doc, func(name []byte, value Value) { names, values = append(names, name), append(values, value) })
	if valid := json.Valid(doc) && utf8.Valid(doc) && bytes.TrimSpace(doc)[0] == '{'; valid != (err == nil) {
		t.Fatalf("%q: valid is %v, but EachMember = %v", doc, valid, err)
	} else if !valid {
		return
	}
	decoder := json.NewDecoder(bytes.NewReader(doc))
	_, _ = decoder.Token()
	for i, value := range values {
		token, err := decoder.Token()
		var raw json.RawMessage
		noError(t, errors.Join(err, decoder.Decode(&raw)))
		if name, _ := token.(string); name != string(names[i]) && !unstorable(name) || !bytes.Equal(raw, value.Raw) {
			t.Fatalf("%q: member %q: %s, want %q: %s", doc, names[i], value.Raw, name, raw)
		}
		want := string(raw)
		if raw[0] == '"' {
			noError(t, json.Unmarshal(raw, &want))
		}
		text, err := value.Text(t.Context())
		switch null := string(raw) == "null"; {
		case (err == nil) != (value.CheckText(t.Context()) == nil), null != value.IsNull():
			t.Fatalf("%s: CheckText or IsNull disagrees with Text", raw)
		case err != nil && unstorable(want):
		case err != nil, null != (text == nil), !null && string(text) != want, bytes.IndexByte(text, 0) >= 0:
			t.Fatalf("%s: Text = %q, %v; want %q", raw, text, err, want)
		}
	}
	if decoder.More() {
		t.Fatalf("%q: only %d members", doc, len(values))
	}
}

// unstorable spots NUL, and what encoding/json puts for half a surrogate pair.
func unstorable(text string) bool { return strings.ContainsAny(text, "\x00\ufffd") }

func FuzzEachMember(f *testing.F) {
	for _, seed := range memberSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(compareMembers)
}

func TestEachMemberAgreesWithTheStandardLibrary(t *testing.T) {
	t.Parallel()
	const alphabet = "{}[]\",:\\u0123456789dDeE+-. \t\nntf\x00\x1f\x7f\xc3\xa9"
	random := rand.New(rand.NewPCG(1, 2))
	for range 30_000 {
		doc := []byte(memberSeeds[random.IntN(len(memberSeeds))])
		for range random.IntN(3) {
			at := random.IntN(len(doc) + 1)
			doc = slices.Replace(doc, at, min(at+random.IntN(2), len(doc)), []byte{alphabet[random.IntN(len(alphabet))]}[:random.IntN(2)]...)
		}
		compareMembers(t, doc)
	}
	for _, depth := range []int{maxDepth - 1, maxDepth} {
		compareMembers(t, []byte(`{"a":`+strings.Repeat("[", depth)+strings.Repeat("]", depth)+"}"))
	}
}

func TestObjectIsNotMisledByTheRecordBefore(t *testing.T) {
	t.Parallel()
	describe := func(o *Object, doc []byte) (names, all string, same bool) {
		same, err := o.Read(doc)
		if err != nil {
			return "", err.Error(), same
		}
		for i := range o.Len() {
			names, all = names+fmt.Sprintf("%q", o.Name(i)), all+fmt.Sprintf("%q%s", o.Name(i), o.Value(i).Raw)
		}
		return names, all + string(o.Layout()), same
	}
	random := rand.New(rand.NewPCG(3, 4))
	var used Object
	var before string
	sames := 0
	for i := range 30_000 {
		doc := []byte([]string{`{"a":1,"ab":"x","\u0061":[{}],"":null}`, `{"a": true, "b": -0.5 }`, `{"a":1}`, `{}`}[i/8%4])
		if at := random.IntN(2 * len(doc)); at < len(doc) {
			doc = slices.Replace(doc, at, at+random.IntN(2), []byte{`{}",:ab1 `[random.IntN(9)]}[:random.IntN(2)]...)
		}
		names, got, same := describe(&used, doc)
		if _, want, _ := describe(new(Object), doc); got != want || same && names != before {
			t.Fatalf("%s after one with the names %s: %s (same: %v), want %s", doc, before, got, same, want)
		}
		if before = names; same {
			sames++
		}
	}
	if sames < 5000 {
		t.Errorf("only %d records were like the one before", sames)
	}
}

func TestEachMemberOnACorpus(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob(filepath.Join(pgtest.SharedData(t, "json"), "*.json"))
	if len(paths) == 0 {
		t.Fatal("the corpus is empty")
	}
	for _, path := range paths {
		doc, err := os.ReadFile(path)
		noError(t, err)
		compareMembers(t, doc)
		compareMembers(t, slices.Concat([]byte(`{"v":`), doc, []byte("}")))
	}
}

func TestEveryPrefixIsCutShort(t *testing.T) {
	t.Parallel()
	for _, doc := range memberSeeds[:6] {
		for n := range len(strings.TrimRight(doc, " ")) {
			if err := EachMember([]byte(doc[:n]), nil); !errors.Is(err, ErrCutShort) {
				t.Errorf("%q: %v", doc[:n], err)
			}
		}
	}
}

func TestTextRefusesWhatPostgresWould(t *testing.T) {
	t.Parallel()
	var refused string
	noError(t, EachMember([]byte(memberSeeds[3]), func(name []byte, value Value) {
		if _, err := value.Text(t.Context()); err != nil {
			refused += string(name)
		}
	}))
	if refused != "abcd" {
		t.Errorf("refused %q, want abcd", refused)
	}
}
