// Package load tests the load verb from outside, on a real Postgres.
package load

import (
	"fmt"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	exitFailed  = 1
	exitRefused = 2
	exitDone    = 4
)

type site struct {
	rig.Site
	t *testing.T
}

// newSite returns a site whose database has run sql.
func newSite(t *testing.T, sql string) site {
	t.Helper()
	t.Parallel()
	s := site{rig.New(t), t}
	s.Exec(sql)
	return s
}

// load writes a file, and loads it with the flags, which are split at spaces.
func (s site) load(name, content, flags string) *rig.Process {
	s.t.Helper()
	s.Write(name, []byte(content))
	return s.again(name, flags)
}

func (s site) again(name, flags string) *rig.Process {
	s.t.Helper()
	return s.Manager(append([]string{"load", name, "--json"}, strings.Fields(flags)...)...)
}

// holds checks the rows of a table or a subquery, in the order of their values.
func (s site) holds(from, want string) {
	s.t.Helper()
	if got := rig.Value[string](s.Site, `SELECT coalesce(string_agg(r::text, ' ' ORDER BY r), '') FROM `+from+` r`); got != want {
		s.t.Errorf("%s\n got %q\nwant %q", from, got, want)
	}
}

func (s site) defines(table, want string) {
	s.t.Helper()
	got := rig.Value[string](s.Site, `SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped`, table)
	if got != want {
		s.t.Errorf("%s\n got %s\nwant %s", table, got, want)
	}
}

type report struct {
	ID    int64
	Steps []counts
}

type counts struct{ Read, Written, Rejected, New, Changed, Unchanged int }

// completes expects a run to complete with these counts, and returns its id.
func (s site) completes(p *rig.Process, want counts) string {
	s.t.Helper()
	got := rig.Decode[report](p.Exits(0))
	if len(got.Steps) != 1 || got.Steps[0] != want {
		s.t.Errorf("%s: steps %+v, want %+v", p, got.Steps, want)
	}
	return fmt.Sprint(got.ID)
}

// rejected checks the rejects of a run, each given as "LINE a part of the reason".
func (s site) rejected(id string, want ...string) {
	s.t.Helper()
	got := rig.Decode[struct {
		Rejects []struct {
			Line   int
			Reason string
		}
	}](s.Manager("rejects", id, "--json").Exits(0)).Rejects
	same := len(got) == len(want)
	for i := 0; same && i < len(want); i++ {
		line, reason, _ := strings.Cut(want[i], " ")
		same = line == fmt.Sprint(got[i].Line) && strings.Contains(got[i].Reason, reason)
	}
	if !same {
		s.t.Errorf("rejects %+v, want %q", got, want)
	}
}

func all(n int) counts { return counts{Read: n, Written: n} }

// numbered returns a line for each number from 1 to n.
func numbered(n int, line func(i int) string) string {
	var lines strings.Builder
	for i := 1; i <= n; i++ {
		lines.WriteString(line(i) + "\n")
	}
	return lines.String()
}
