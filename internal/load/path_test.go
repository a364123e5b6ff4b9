package load

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/file"
)

// memberNames are JSON strings. Some spell the same name.
var memberNames = []string{`"a"`, `"\u0061"`, `"A"`, `"a.b"`, `"0"`, `""`, `"é"`, `"\u00e9"`, `"q\"]"`, `"\\"`, `"*"`, `"a b"`}

func randomDocument(random *rand.Rand, depth int) string {
	if depth == 0 || random.IntN(8) == 0 {
		return []string{`1.50`, `true`, `"x"`, `"a\n\"\u00e9"`, `[]`, `{}`, `null`}[random.IntN(7)]
	}
	object, parts := random.IntN(3) > 0, make([]string, 1+random.IntN(8))
	for i := range parts {
		if parts[i] = randomDocument(random, depth-1); object {
			parts[i] = memberNames[random.IntN(len(memberNames))] + " : " + parts[i]
		}
	}
	if object {
		return "{" + strings.Join(parts, ",") + "}"
	}
	return "[ " + strings.Join(parts, " , ") + " ]"
}

// randomPath returns a path as a user may write it, and as Postgres wants it.
func randomPath(random *rand.Rand) (ours, theirs string) {
	ours, theirs = "$", "strict $"
	for i := range 1 + random.IntN(3) {
		name := memberNames[random.IntN(len(memberNames))]
		bare := name[1 : len(name)-1]
		own, other := "."+name, "."+name
		switch way := random.IntN(5); {
		case way == 0 && i > 0:
			own = "[" + strconv.Itoa(random.IntN(4)) + "]"
			other = own
		case way == 1:
			own = "[" + name + "]"
		case way == 2 && !strings.Contains(bare, `\`):
			own = "['" + bare + "']"
		case way == 3 && bare != "" && !strings.ContainsAny(bare, `\.*`):
			own = "." + bare
		}
		ours, theirs = ours+own, theirs+other
	}
	return ours, theirs
}

func TestPathsAgreeWithPostgres(t *testing.T) {
	t.Parallel()
	db, random, found := pgtest.Pool(t), rand.New(rand.NewPCG(1, 2)), 0
	for range 1500 {
		document := randomDocument(random, 3)
		ours, theirs := randomPath(random)
		p, err := parsePath(ours)
		if err != nil {
			t.Fatal(err)
		}
		got := "null" // as a path through null gives
		if v := p.follow(file.Value{Raw: []byte(document)}); !v.IsNull() {
			got, found = string(v.Raw), found+1
		}
		same, err := value[bool](t.Context(), db, `SELECT coalesce(jsonb_path_query_first($1::text::jsonb, $2::text::jsonpath, silent => true), 'null') = $3::text::jsonb`,
			document, theirs, got)
		if err != nil || !same {
			t.Fatalf("%s of %s is not %s (%v)", ours, document, got, err)
		}
	}
	if found < 100 {
		t.Errorf("only %d paths led to a value", found)
	}
}

func TestPathsThatWouldMatchNothingAreRefused(t *testing.T) {
	t.Parallel()
	for _, source := range []string{`$.*`, `$.a.*`, `$.a[*]`, `$..a`, `$.a.size()`, `$.a ? (@ > 1)`, `$.a[-1]`, `$.a]`, `$."a`, `$["\x"]`, `$['a\'b']`, `$[0]`} {
		if p, err := parsePath(source); err == nil {
			t.Errorf("%s is read as %v", source, p)
		}
	}
}
