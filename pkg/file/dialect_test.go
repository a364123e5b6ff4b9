package file

import (
	"fmt"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestDetectDialect(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		text    string
		options CSVOptions
		want    string // the delimiter, the lines skipped and the names; or part of the hint
	}{
		{text: "\ufeffid,v\n1,a\n", want: `',' 0 ["id" "v"]`},
		{text: "a;b\n1,5;2,5\n3,5;4\n", want: `';' 0 ["a" "b"]`},
		{text: "a\tb\nx, y\tz\n", want: `'\t' 0 ["a" "b"]`},
		{text: "\"a\"|\"b\nc\"\r1|2\r", want: `'|' 0 ["a" "b\nc"]`},
		{text: "id,tags\n1,a|b\n2,c|d\n", want: `',' 0 ["id" "tags"]`},
		{text: "sep=;\r\na,x;b\r\n1,2;3\r\n", want: `';' 1 ["a,x" "b"]`},
		{text: "\n,\na,b\n1,2\n", want: `',' 2 ["a" "b"]`},
		{text: ",a,b\n0,x,y\n", want: `',' 0 ["" "a" "b"]`},
		{text: ",a,b\nr,x,y\ns,1,2\n", want: `--skip-rows`},
		{text: "a,b,\nx,y,\nz,w,\n", want: `',' 0 ["a" "b" ""]`},
		{text: "id,\n1,\n2,\n", want: `',' 0 ["id" ""]`},
		{text: "country,2019,2020\nFR,1.5,2\n", want: `',' 0 ["country" "2019" "2020"]`},
		{text: "name,age\nann,unknown\nbob,3\n", want: `',' 0 ["name" "age"]`},
		{text: "Sales\nid,v\n1,a\n", want: `',' 1 ["id" "v"]`},
		{text: "Staff list;;\n;;\nname;city;job\nann;Rome;cook\n", want: `';' 2 ["name" "city" "job"]`},
		{text: "Sales report, first quarter\nBy region\n\nid,a,b\n1,2,3\n4,5,6\n", want: `',' 3 ["id" "a" "b"]`},

		{text: "a,b;c\n1,2;3\n", want: "--delimiter"},
		{text: "a,b;c\n1,2;3\n", options: CSVOptions{Delimiter: ";"}, want: `';' 0 ["a,b" "c"]`},
		{text: "a,b\n", options: CSVOptions{Delimiter: "ab"}, want: "--delimiter"},
		{text: "1,ten\n2,six\n", want: "--no-header"},
		{text: "1,ten\n2,six\n", options: CSVOptions{NoHeader: true}, want: `',' 0 ["column1" "column2"]`},
		{text: "1,ten\n2,six\n", options: CSVOptions{SkipRows: new(0)}, want: `',' 0 ["1" "ten"]`},
		{text: "Full name\nSmith,John\nDoe,Jane\n", want: "--skip-rows 1"},
		{text: "Full name\nSmith, John\nDoe, Jane\n", want: "--delimiter"},
		{text: "id\n1,2\n3,4\n", want: "--skip-rows 0"},
		{text: "Saved,2024-01-01\nname,age\nann,3\n", want: "--skip-rows 1"},
		{text: "Sales report, Q1\nname,age\nann,3\n", want: "--skip-rows 1"},
		{text: "a,b\n1,2\n\nx,y,z\n1,2,3\n4,5,6\n", want: "--skip-rows 3"},
		{text: "Staff list\n\nname\nann\n", want: "--skip-rows 2"},
		{text: "Sales\nid\n1\n2\n", want: "--skip-rows 1"},
		{text: "id,\n1,\na,b\n2,3\n", want: "--skip-rows 0"},
		{text: "Sales\n1,2\n3,4\n", options: CSVOptions{NoHeader: true}, want: "--skip-rows 1"},
		{text: "\"odd\r\nx,y\r\na,b\r\n", options: CSVOptions{SkipRows: new(2)}, want: `',' 2 ["a" "b"]`},
		{text: "a,b\n", options: CSVOptions{SkipRows: new(3)}, want: "--skip-rows"},
		{text: "caf\xe9,b\n1,2\n", want: "--encoding"},
		{text: "a\x00,\x00b\x00\n\x00", want: "--encoding"},
		{text: "a,b\n", options: CSVOptions{Encoding: "klingon"}, want: "--encoding"},
	} {
		env := steptest.Env(t)
		d, err := DetectDialect(t.Context(), env, savedInput(t, env, "in.csv", c.text), c.options)
		got := fmt.Sprintf("%q %d %q", d.Delimiter, d.Skipped, d.Columns)
		if err != nil {
			got = err.Error() + ": " + flow.HintOf(err)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
	}
}

func FuzzDetectDialect(f *testing.F) {
	f.Add("sep=;\nStaff list\n\na;b\n1;\"2\"\n", int8(-1))
	f.Add("Sales report, Q1\r\ra,b,c\r1,2,3", int8(2))
	f.Fuzz(func(t *testing.T, text string, skip int8) {
		options := CSVOptions{NoHeader: skip%2 == 0}
		if skip >= 0 {
			options.SkipRows = new(int(skip / 2))
		}
		d, err := detectDialect([]byte(text), true, false, options)
		if err != nil && flow.HintOf(err) == "" || err == nil && (d.Start > int64(len(text)) || !canDelimit(d.Delimiter)) {
			t.Fatalf("%q: %+v, %v", text, d, err)
		}
	})
}

func TestDetectFormat(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, text string
		want       Format // empty for a refusal
	}{
		{"a.json", "{\"a\":1}\n{\"a\":2}\n", FormatJSONLines},
		{"a.csv", "\ufeff{\"a\":1}", FormatJSONLines},
		{"a.jsonl", "broken\n{\"a\":1}\n", FormatJSONLines},
		{"a.jsonl", "", FormatJSONLines},
		{"a.jsonl", "\ufeff [\r\n {\"a\": 1}\r\n]", FormatJSONArray},
		{"a", "[]", FormatJSONArray},
		{"a.json.gz", gzipText(t, "[1, 2"), FormatJSONArray},
		{"a.txt", "[id],[name]\n1,a\n", FormatCSV},
		{"a.tsv", "a\tb\n", FormatCSV},
		{"a.csv", "<!DOCTYPE html>\n<html>", ""},
		{"a.json", "\xff\xfe[\x00]\x00", ""},
		{"a.json", "a,b\n1,2\n", ""},
	} {
		env := steptest.Env(t)
		got, err := DetectFormat(t.Context(), env, savedInput(t, env, c.name, c.text))
		if got != c.want || (flow.HintOf(err) != "") != (c.want == "") {
			t.Errorf("%s holding %q: got %q, %v", c.name, c.text, got, err)
		}
	}
}
