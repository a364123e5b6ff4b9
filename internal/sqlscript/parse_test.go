package sqlscript

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func bindAll(sql string) (statements, mistakes []string) {
	mistake := func(_ int, format string, args ...any) { mistakes = append(mistakes, fmt.Sprintf(format, args...)) }
	for _, s := range Parse(sql, []string{"x", "day"}, mistake) {
		statements = append(statements, s.SQL+strings.NewReplacer("x", "X", "day", "D").Replace(strings.Join(s.Params, "")))
	}
	return statements, mistakes
}

func TestOnlyCodeHasParametersAndEnds(t *testing.T) {
	t.Parallel()
	for sql, want := range map[string][]string{
		"a=@x,@day::date,@x; ;b":     {"a= $1, $2::date, $3XDX", "b"},
		"LIMIT@x; SELECT -@day":      {"LIMIT $1X", "SELECT - $1D"},
		"-- @x;\na; /* only this */": {"a"},
		`'\'; @x`:                    {`'\'`, "$1X"},
		"a$b$; c$b$":                 {"a$b$", "c$b$"},
	} {
		if got, mistakes := bindAll(sql); !slices.Equal(got, want) || mistakes != nil {
			t.Errorf("%s: got %q and %q, want %q", sql, got, mistakes, want)
		}
	}
	for _, sql := range []string{
		`a '@x;''@x;'`, `a E'\';@x' e'\\' b`, "a E'a'\n'\\';@x'", `a "@x;""" b`, "a /* /* ; */ @x; */ b", "a -- ';@x\nb",
		"a $$;@x'$$ $é$ $$ @x; $é$", "a @> b, a <@ b, a<@b, a@@x, a^@x, @-@x, @ x, @5", "PREPARE p AS SELECT $1",
		"CREATE RULE r AS ON INSERT TO t DO (a; b)", "ROLLBACK TO s", "DO $$ BEGIN RAISE '@x'; END $$",
		"CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; SELECT 2; END",
	} {
		if got, mistakes := bindAll(sql + "; z"); !slices.Equal(got, []string{sql, "z"}) || mistakes != nil {
			t.Errorf("%s: got %q and %q, want it unchanged", sql, got, mistakes)
		}
	}
}

func TestMistakesInSQL(t *testing.T) {
	t.Parallel()
	for sql, want := range map[string]string{
		"SELECT @y": "not a parameter", "SELECT '${x}'": "write @x", "SELECT a<@day": "two ways", "SELECT @x, $1": "numbered",
		"SELECT 'a": "never closed", `SELECT E'a\'`: "never closed", "a /* /* */": "never closed", "a $q$ $$": "never closed",
		"a; /**/ commit": "leave out commit", "END": "leave out", "ROLLBACK": "leave out", "PREPARE TRANSACTION 'a'": "leave out",
		"COPY t FROM stdin": "STDIN", "COPY (SELECT 1) TO STDOUT": "STDOUT", `\i a.sql`: "psql", "DO $$ BEGIN PERFORM @x; END $$": "set_config",
	} {
		if _, mistakes := bindAll(sql); len(mistakes) != 1 || !strings.Contains(mistakes[0], want) {
			t.Errorf("%s: got %q, want one that says %q", sql, mistakes, want)
		}
	}
}

// Whatever a quote or a comment holds, it neither binds nor ends a statement.
func TestQuotedTextStaysText(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"@x", ";", "'", `"`, `\`, "$$", "--", "/*", "*/", "\n", "é", "(", "E", " "}
	for range 2000 {
		text := ""
		for range random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		for _, quoted := range []string{
			"'" + strings.ReplaceAll(text, "'", "''") + "'", `"` + strings.ReplaceAll(text, `"`, `""`) + `"`, "$q$" + text + "$q$",
			"E'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'", "--" + strings.ReplaceAll(text, "\n", "") + "\n",
		} {
			got, mistakes := bindAll("a " + quoted + ",@day;b")
			if !slices.Equal(got, []string{"a " + quoted + ", $1D", "b"}) || mistakes != nil {
				t.Fatalf("%q: got %q and %q", quoted, got, mistakes)
			}
		}
	}
}

func FuzzStatements(f *testing.F) {
	f.Add("DO $a$ @x $a$; E'\\'' /* /* */ */ <@x ${x} $1 BEGIN ATOMIC")
	f.Fuzz(func(t *testing.T, sql string) {
		var whole strings.Builder
		for piece := range tokens(sql) {
			whole.WriteString(piece.text)
		}
		if bindAll(sql); whole.String() != sql {
			t.Errorf("the tokens add up to %q", &whole)
		}
	})
}
