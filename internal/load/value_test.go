package load

import (
	"context"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/file"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// converted returns what a CSV field becomes in a column, or the error after a "!".
func converted(spec Spec, base string, modifier int, commas bool, text string) string {
	c := column{Base: base, Type: base, Modifier: modifier}
	c.classify()
	v := newConverter(&spec)
	out, err := v.convert(context.Background(), new([]byte), &cell{Value: file.Value{Raw: []byte(text)}, from: &route{}}, &c, commas)
	if err != nil {
		return "!" + err.Error()
	}
	return string(out)
}

func TestSpellings(t *testing.T) {
	t.Parallel()
	const twoPlaces = 8<<16 | 2 + 4
	for _, group := range []struct {
		spec     Spec
		base     string
		modifier int
		commas   bool
		want     map[string]string // after a "!", a part of the error
	}{
		{base: "date", modifier: -1, want: map[string]string{
			"20240304T1230": "!--round", "20240304T0000": "20240304T0000", "20240304": "20240304", "Mon Mar 4 12:30:00 2024": "!--round",
		}},
		{base: "timestamp", modifier: -1, want: map[string]string{
			"20240304T123000+02": "!--round", "20240304T123000Z": "20240304T123000Z", "Mon Mar 4 12:30:00 2024": "Mon Mar 4 12:30:00 2024",
			"Mon Mar 4 12:30:00 EST 2024": "!--round",
		}},
		{base: "name", modifier: -1, want: map[string]string{strings.Repeat("n", 64): "!--round", "n": "n"}},
		{base: "char", modifier: -1, want: map[string]string{"ab": "!--round", "a": "a", `\351`: `\351`}},
		{base: "_numeric", modifier: twoPlaces, want: map[string]string{"{1.5,1.239}": "!--round", "{1.230,2}": "{1.230,2}"}},
		{base: "_timestamp", modifier: -1, want: map[string]string{`{"2024-01-01 10:00+02"}`: "!--round", `{"2024-01-01 10:00:00.5"}`: `{"2024-01-01 10:00:00.5"}`}},
		{base: "_date", modifier: -1, want: map[string]string{`{"2024-01-01 10:00"}`: "!--round", "{2024-01-01, 2024-01-02}": "{2024-01-01, 2024-01-02}"}},
		{base: "interval", modifier: 0x7fff << 16, want: map[string]string{"1.6 sec": "!--round", "00:00:01.6": "!--round", "1.5 days": "1.5 days"}},
		{base: "numeric", modifier: -1, want: map[string]string{
			"1.234": "1.234", "1,234": "!--decimal", "1,234.5": "1234.5", "1,234,567": "1234567", "12,34,567": "1234567", "1 234": "1234",
			"1'234.50": "1234.50", "\u22125": "-5", "1,5": "!--decimal comma", "1,23,4": "!not a number", "$5": "!not a number",
			"5%": "!not a number", "NaN": "NaN", "1e3": "1e3", " 7 ": "7", "-": "!not a number", " ": "!not a number", "1 2": "!not a number",
			"(1,234.5)": "-1234.5", "3.5-": "-3.5", "(-1)": "!not a number",
		}},
		{base: "numeric", modifier: -1, commas: true, want: map[string]string{
			"1.234": "!--decimal", "1,5": "1.5", "0,123": "0.123", "1.234,5": "1234.5", "1.234.567": "1234567", "1.5": "1.5", "1\u202f234,5": "1234.5",
		}},
		{spec: Spec{Decimal: "comma"}, base: "numeric", modifier: -1, want: map[string]string{"1.234": "1234", "1,234": "1.234", "1.5": "!--decimal", "1,2,3": "!not a number"}},
		{spec: Spec{Decimal: "point"}, base: "int4", modifier: -1, want: map[string]string{"1,234": "1234", "1.000": "1", "1,5": "!not a number"}},
		{base: "int4", modifier: -1, want: map[string]string{"12.0": "12", "12.5": "!whole", "1.000": "!--decimal", "007": "007", ".0": "0", "1.2E+3": "1200"}},
		{base: "numeric", modifier: twoPlaces, want: map[string]string{"1.2300": "1.2300", "0.125": "!--round", "1e-3": "!--round", "125e-2": "125e-2"}},
		{spec: Spec{Round: true}, base: "numeric", modifier: twoPlaces, want: map[string]string{"0.125": "0.125"}},
		{base: "varchar", modifier: 2 + 4, want: map[string]string{"éé": "éé", "ab  ": "!--round"}},
		{base: "date", modifier: -1, want: map[string]string{
			"03/04/2024": "!--date-order", "03.04.2024": "!--date-order", "04/04/2024": "2024-04-04", "13/4/2024": "2024-04-13", "4-13-2024": "2024-04-13",
			"2024/3/4": "2024-03-04", "4 March 2024": "2024-03-04", "Mon, Mar 4, 2024": "2024-03-04", "31/31/2024": "!not a date", "today": "!not a date",
			"25/03/99": "!--first-year", "04-Mar-24": "!--date-order", "240304": "!not a date", "20240304": "20240304", "infinity": "infinity",
			"2024-03-04 10:00": "!--round", "2024-03-04 00:00:00": "2024-03-04 00:00:00", "0044-03-15 BC": "0044-03-15 BC", "45355": "!not a date",
		}},
		{spec: Spec{DateOrder: "mdy", FirstYear: 1950}, base: "date", modifier: -1, want: map[string]string{
			"03/04/2024": "2024-03-04", "13/04/2024": "!--date-order", "3/4/49": "2049-03-04", "3/4/50": "1950-03-04", "2024-04-03": "2024-04-03",
			"04-Mar-24": "2024-03-04", "4 Mar 2024": "2024-03-04",
		}},
		{base: "timestamp", modifier: -1, want: map[string]string{
			"2024-03-04T10:00:00+02:00": "!--round", "2024-03-04T10:00:00Z": "2024-03-04T10:00:00Z", "2024-03-04 10:00:00.1234567": "!--round",
			"3/25/2024 1:05 PM": "2024-03-25 1:05 PM", "2024-03-04 10:00:00.123456000": "2024-03-04 10:00:00.123456000",
		}},
		{base: "_date", modifier: -1, want: map[string]string{"{03/04/2024}": "!2024-03-04", "{2024-03-04,2024-03-05}": "{2024-03-04,2024-03-05}"}},
	} {
		for text, want := range group.want {
			got := converted(group.spec, group.base, group.modifier, group.commas, text)
			reason, refused := strings.CutPrefix(want, "!")
			if refused = refused && strings.HasPrefix(got, "!") && strings.Contains(got, reason); got != want && !refused {
				t.Errorf("%q as %s with %s: got %q, want %q", text, group.base, asJSON(group.spec), got, want)
			}
		}
	}
}

// Whatever date we let through means what Postgres makes of it in the order that it was written in.
func TestOnlyTimesWithNoZoneAreGivenUTC(t *testing.T) {
	t.Parallel()
	for text, suffix := range map[string]string{
		"2024-03-04 01:02:03": "Z", "2024-03-04T01:02:03.25": "Z", "2024-03-04 01:02:03+02": "", "2024-03-04 01:02:03.5-0130": "",
		"2024-03-04 01:02:03 PM": "", "2024-03-04 01:02:03Z": "", "2024-03-04 01:02:03 BC": "", "2024-03-04 01:02:3Z": "", "2024-03-04": "",
	} {
		if got := inUTC(new([]byte), []byte(text)); string(got) != text+suffix {
			t.Errorf("%s becomes %s", text, got)
		}
	}
}

func TestDatesAgreeWithPostgres(t *testing.T) {
	t.Parallel()
	db := pgtest.Pool(t)
	random := rand.New(rand.NewPCG(1, 2))
	for order, layouts := range map[string][]string{
		"dmy": {"2/1/2006", "02.01.2006 15:04", "2 Jan 2006", "02-01-2006 15:04:05.000"},
		"mdy": {"1/2/2006 3:04 PM", "01-02-2006", "January 2, 2006", "Mon Jan 2 2006 15:04:05"},
		"ymd": {"2006/1/2", "2006-01-02T15:04", "2006.01.02"},
	} {
		var written, ours []string
		for i := range 600 {
			text := time.Unix(random.Int64N(8e9)-4e9, 0).UTC().Format(layouts[i%len(layouts)])
			got := converted(Spec{DateOrder: order}, "timestamp", -1, false, text)
			if unaided := converted(Spec{}, "timestamp", -1, false, text); unaided != got && !strings.Contains(unaided, "--date-order") {
				t.Errorf("%q is %q with the order %s, and %q with none", text, got, order, unaided)
			}
			written, ours = append(written, text), append(ours, got)
		}
		tx, err := db.Begin(t.Context())
		if err == nil {
			_, err = tx.Exec(t.Context(), "SET LOCAL DateStyle = "+order)
		}
		if err != nil {
			t.Fatal(err)
		}
		differing, err := value[[]string](t.Context(), tx, `SELECT ARRAY(SELECT a FROM unnest($1::text[], $2::text[]) p(a, b) WHERE a::timestamp <> b::timestamp)`, written, ours)
		if _ = tx.Rollback(t.Context()); err != nil || len(differing) > 0 {
			t.Errorf("%s: %q, %v", order, differing, err)
		}
	}
}

// A number that is let through keeps its value: that of its text without the marks between groups.
func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"1,234.50", "-1.234,5", "1 234", "12.0", ".5e3", "1,,2", "1e", "00,100"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for name, mark := range map[string]rune{"point": '.', "comma": ','} {
			bare := strings.Map(func(r rune) rune {
				switch {
				case r == mark:
					return '.'
				case r == '\u2212':
					return '-'
				case strings.ContainsRune(groupMarks, r):
					return -1
				}
				return r
			}, strings.TrimSpace(text))
			if _, style := readNumber(nil, []byte(text), mark); style == notNumber || len(text) > 40 {
				continue
			}
			for _, base := range []string{"numeric", "int8"} {
				got := converted(Spec{Decimal: name}, base, -1, false, text)
				want, ok := new(big.Rat).SetString(bare)
				if have, _ := new(big.Rat).SetString(got); ok && got[0] != '!' && (have == nil || have.Cmp(want) != 0) {
					t.Errorf("%q with a decimal %s became the %s %q", text, name, base, got)
				}
			}
		}
	})
}

// A date that needs no flag is the same date under any flag that accepts it.
func FuzzDate(f *testing.F) {
	for _, seed := range []string{"13/4/2024", "4 Mar 2024 1:05 pm", "2024-03-04T10:00:00.5+02", "1.1.01", "Tue, 31-12-1999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		unaided := converted(Spec{FirstYear: 1950}, "timestamptz", -1, false, text)
		for _, order := range []string{"dmy", "mdy", "ymd"} {
			if got := converted(Spec{DateOrder: order, FirstYear: 1950}, "timestamptz", -1, false, text); got != unaided && got[0] != '!' && unaided[0] != '!' {
				t.Errorf("%q is %q, but %q in the order %s", text, unaided, got, order)
			}
		}
	})
}

func FuzzPath(f *testing.F) {
	f.Add(`$.a["b.c"][1]`, `{"a":{"b.c":[1,{"d":null}]}}`)
	f.Fuzz(func(t *testing.T, source, document string) {
		p, err := parsePath(source)
		if err != nil || file.EachMember([]byte(document), func([]byte, file.Value) {}) != nil {
			return
		}
		if found := p.follow(file.Value{Raw: []byte(strings.TrimSpace(document))}); !strings.Contains(document, string(found.Raw)) {
			t.Errorf("%s in %s gave %s", fmt.Sprint(p), document, found.Raw)
		}
	})
}
