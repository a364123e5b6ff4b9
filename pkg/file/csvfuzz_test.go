package file

import (
	"encoding/csv"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// referenceRecord reads the record at text[i:] a byte at a time.
func referenceRecord(text string, i int, cr bool) (values []*string, end, next int, badQuote, strayCR bool) {
	for {
		var value *string
		if strings.HasPrefix(text[i:], `"`) {
			value = new("")
			for i++; i < len(text) && (text[i] != '"' || strings.HasPrefix(text[i:], `""`)); i++ {
				if *value += text[i : i+1]; text[i] == '"' {
					i++
				}
			}
			badQuote = badQuote || i == len(text)
			i = min(i+1, len(text))
		}
		from := i
		for i < len(text) && !strings.ContainsAny(text[i:i+1], ",\r\n") {
			i++
		}
		if i > from {
			badQuote, value = badQuote || value != nil, new(text[from:i])
		}
		values = append(values, value)
		rest := strings.TrimLeft(text[i:], "\r")
		switch {
		case i == len(text):
			return values, i, i, badQuote, strayCR
		case text[i] == ',':
			i++
		case cr:
			return values, i, i + 1, badQuote, strayCR
		case rest == "" || rest[0] == '\n':
			return values, i, min(len(text)-len(rest)+1, len(text)), badQuote, strayCR
		default:
			i, strayCR = len(text)-len(rest), true
		}
	}
}

// referenceCSV does not tell rejects from failures, nor give reasons.
func referenceCSV(text string, width int, cr bool) (outcomes []csvOutcome) {
	for at := 0; at < len(text); {
		values, end, next, badQuote, strayCR := referenceRecord(text, at, cr)
		o := csvOutcome{At: int64(at), Kind: "row", Values: values, Raw: text[at:end]}
		null := width == 1 && o.Raw == "" && strings.Trim(text[at:], "\r\n") != "" && (!cr || text[at] == '\r')
		blank := strings.Trim(o.Raw, ",") == "" || len(values) != width && strings.Trim(o.Raw, " \t") == ""
		if badQuote || strayCR || len(values) != width || !utf8.ValidString(o.Raw) {
			o.Kind, o.Values = "reject", nil
		}
		if at = next; null || !blank {
			outcomes = append(outcomes, o)
		}
	}
	return outcomes
}

func checkCSVText(t *testing.T, text string, shape uint8) {
	width, cr := 1+int(shape%3), shape&4 != 0
	env := steptest.Env(t)
	if strings.HasPrefix(text, "PK") || strings.HasPrefix(text, "\x1f\x8b") || strings.HasPrefix(text, "\x28\xb5") {
		t.Skip("it would be unpacked")
	}
	whole := CSVRange{Range{Input: savedInput(t, env, "in.csv", text)}, Dialect{Delimiter: ',', CR: cr, Columns: make([]string, width)}}
	serial := readCSVRanges(t, env, 4096, whole)
	got, want := slices.Clone(serial), referenceCSV(text, width, cr)
	for i := range got {
		if got[i].Reason = ""; got[i].Kind == "failure" && i < len(want) && strings.ContainsAny(want[i].Raw, "\r\n") {
			got[i].Kind, got[i].Raw, want = "reject", want[i].Raw, want[:i+1]
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%q, shape %d:\n got %q\nwant %q", text, shape, got, want)
	}
	checkEveryCut(t, env, whole, serial)

	// encoding/csv rewrites carriage returns, and has rules of its own for blank rows.
	standard := csv.NewReader(strings.NewReader(text))
	standard.FieldsPerRecord = width
	if records, err := standard.ReadAll(); err == nil && !strings.Contains(text, "\r") && utf8.ValidString(text) {
		var ours [][]string
		for _, o := range serial {
			cells := make([]string, width)
			for i, value := range o.Values {
				if value != nil {
					cells[i] = *value
				}
			}
			ours = append(ours, cells)
		}
		empty := func(cells []string) bool { return strings.Join(cells, "") == "" }
		if !slices.EqualFunc(slices.DeleteFunc(ours, empty), slices.DeleteFunc(records, empty), slices.Equal) {
			t.Fatalf("%q: got %q, encoding/csv %q", text, ours, records)
		}
	}

	env.Engine.Settings.MaxRecordBytes = 3 + int(shape>>3)
	checkEveryCut(t, env, whole, readCSVRanges(t, env, 4096, whole))
}

func TestCSVEqualsAReferenceWhereverItIsCut(t *testing.T) {
	t.Parallel()
	pieces := []string{",", ",", "\n", "\n", "a", "bc", `"x"`, `""`, "\"y\n,z\"", "é", " ", "\t", `"`, "\r\n", "\r", "\xff"}
	random := rand.New(rand.NewPCG(4, 12))
	for range 400 {
		var text strings.Builder
		for kinds, n := 8+random.IntN(len(pieces)-7), random.IntN(40); n > 0; n-- {
			text.WriteString(pieces[random.IntN(kinds)])
		}
		checkCSVText(t, text.String(), uint8(random.Uint32()))
	}
}

func FuzzCSV(f *testing.F) {
	f.Add("1,\"a\n2,b\nc\"\n3,d\n", uint8(1))
	f.Add("a\r\r\"b\"\"\"c\r\n", uint8(6))
	f.Fuzz(func(t *testing.T, text string, shape uint8) { checkCSVText(t, text[:min(len(text), 200)], shape) })
}
