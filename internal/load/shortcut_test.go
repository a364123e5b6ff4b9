package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// oddValues holds for each column a usual value, then others. Those after a bar need the text format.
var oddValues = []struct{ column, definition, values string }{
	{"id", "bigint NOT NULL", "12;-0;12.0;1.000;1,000;1e3;1.5"},
	{"amount", "numeric(8, 2)", "15;1.50;1.500;1.505;1,5;.5;5;(2.50)|5.;1e2;NaN"},
	{"round", "numeric(6, -2)", "1200;1250"},
	{"score", "float8", "25;0.25;1.234;1e-5;1.5e3;0,25|inf"},
	{"paid", "boolean", "true;f;YES|on;maybe"},
	{"due", "date", "2024-03-25;25.03.2024;03/04/2024;2024-03-25 10:00:00|2024-02-30;infinity"},
	{"seen", "timestamp(2)", "2024-03-25 10:00:00.25;2024-03-25T10:00:00.255;2024-03-25T10:00:00Z;2024-03-25 10:00:00+00;2024-03-25 10:00:00+02"},
	{"placed", "timestamptz(0)", "2024-03-25 10:00:00+02;2024-03-25 10:00:00.5Z|2024-03-25 10:00:00"},
	{"code", "varchar(3) DEFAULT 'abc'", "ab;ééé;abc ;abcd"},
	{"doc", "jsonb", "[1];{};null;12;nope"},
	{"note", "text", `x;a"b;a\b;NA`},
}

func oddFile(random *rand.Rand, format string, rows int) string {
	var content strings.Builder
	order := random.Perm(len(oddValues))
	if random.IntN(2) == 0 {
		slices.Sort(order)
	}
	for n := range rows {
		var fields []string
		for _, i := range order {
			usual, late, _ := strings.Cut(oddValues[i].values, "|")
			values := append(strings.Split(usual, ";"), "", "NA", "null")
			if late != "" && n > rows*3/4 {
				values = append(values, strings.Split(late, ";")...)
			}
			value, roll := values[0], random.IntN(40)
			if n > rows/10 && roll < 4 {
				value = values[random.IntN(len(values))]
			}
			switch name := oddValues[i].column; {
			case format == "csv" && n == 0:
				fields = append(fields, name)
			case format == "csv" && (roll%2 == 0 || strings.ContainsAny(value, `",`)):
				fields = append(fields, `"`+strings.ReplaceAll(value, `"`, `""`)+`"`)
			case format == "csv":
				fields = append(fields, value)
			case roll == 39 && n > rows/10: // the member is missing
			case roll%2 == 0 && file.EachMember([]byte(`{"":`+value+"}"), nil) == nil:
				fields = append(fields, asJSON(name)+":"+value)
			default:
				fields = append(fields, asJSON(name)+":"+asJSON(value))
			}
		}
		if line := strings.Join(fields, ","); format == "csv" {
			content.WriteString(line + "\n")
		} else {
			content.WriteString("{" + line + "}\n")
		}
	}
	return content.String()
}

func TestShortcutsChangeNothing(t *testing.T) {
	t.Parallel()
	var columns []string
	for _, c := range oddValues {
		columns = append(columns, c.column+" "+c.definition)
	}
	env := steptest.Env(t)
	env.DB = pgtest.Pool(t)
	for seed, spec := range []Spec{{}, {Nulls: []string{"NA", "25"}}, {Decimal: "comma"}, {Round: true, DateOrder: "dmy"}, {Ignore: []string{"code"}}} {
		for _, format := range []string{"csv", "jsonl"} {
			path := filepath.Join(t.TempDir(), "odd."+format)
			if err := os.WriteFile(path, []byte(oddFile(rand.New(rand.NewPCG(uint64(seed), 1)), format, 600)), 0o600); err != nil {
				t.Fatal(err)
			}
			var outcomes [2][]string
			for way := range outcomes {
				spec.Table = fmt.Sprint("t", seed, format, way)
				if _, err := env.DB.Exec(t.Context(), "CREATE TABLE "+spec.Table+" ("+strings.Join(columns, ", ")+")"); err != nil {
					t.Fatal(err)
				}
				outcomes[way] = loadOutcomes(t, env, spec, path, way == 0)
			}
			if !slices.Equal(outcomes[0], outcomes[1]) {
				t.Errorf("%+v, %s:\nwith shortcuts %q\nwithout %q", spec, format, outcomes[0], outcomes[1])
			}
		}
	}
}

// loadOutcomes returns the rows that a file gives, then the positions of its rejects.
func loadOutcomes(t *testing.T, env *step.Env, spec Spec, path string, withShortcuts bool) []string {
	t.Helper()
	l := &loader{Spec: spec, name: spec.Table}
	env, whole := partOf(t, l, env, path)
	whole.Table = spec.Table
	w := &writer{loader: l, tableName: spec.Table}
	build := l.pipeline
	if !withShortcuts {
		build = func(p part) step.Pipeline {
			return step.Pipe(p.reader(), func(ctx context.Context, r *record) (row, error) {
				w.preparer.decoder.bind(r.source, nil)
				return w.preparer.prepareAny(ctx, r)
			}, w)
		}
	}
	// In short chunks, some are written before the server refuses a row.
	s := step.Chunk(l.name, build).With(step.Options{MaxRejects: 1000, ChunkItems: 16})
	got := steptest.Run[row](t, s, whole, steptest.Options{Env: env, OwnWriter: true})
	if got.Err != nil || len(got.Rejects) == 0 || got.Counts.Written == 0 || withShortcuts != (int64(len(got.Items)) < got.Counts.Written) {
		t.Fatalf("%+v, %s: %+v in %d items, error %v", spec, path, got.Counts, len(got.Items), got.Err)
	}
	outcomes, err := query(t.Context(), env.DB, pgx.RowTo[string], "SELECT t::text FROM "+spec.Table+" t ORDER BY 1")
	if err != nil {
		t.Fatal(err)
	}
	for _, reject := range got.Rejects {
		outcomes = append(outcomes, fmt.Sprint(reject.Position))
	}
	return outcomes
}
