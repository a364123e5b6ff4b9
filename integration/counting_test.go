package integration

import (
	"fmt"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/integration/rig/jobs"
)

// counting is a site with a user's program, whose job count appends numbers to a table with no key.
type counting struct {
	rig.Site
	t       testing.TB
	proxied rig.Site
	proxy   *rig.Proxy
}

func newCounting(t testing.TB, s rig.Site) *counting {
	t.Helper()
	c := &counting{Site: s.Custom(), t: t}
	c.Exec(jobs.CountTable)
	c.proxied, c.proxy = c.Proxied()
	return c
}

// count starts the job, on 100 rows in chunks of 10 unless told otherwise.
func count(s rig.Site, more ...string) *rig.Process {
	return s.Manager(append([]string{"run", "count", "--chunk-size=10", "--json"}, more...)...)
}

func (c *counting) rows() int { return rig.Value[int](c.Site, `SELECT count(*) FROM numbers`) }

func (c *counting) claims() int {
	return rig.Value[int](c.Site, `SELECT max(attempts) FROM windrow.windrow_partition`)
}

// holds expects each number up to rows exactly once under a tag.
func (c *counting) holds(tag string, rows int) {
	c.t.Helper()
	got := rig.Value[string](c.Site, `SELECT format('%s rows, %s different, from %s to %s', count(*), count(DISTINCT n), min(n), max(n))
		FROM numbers WHERE tag = $1`, tag)
	if want := fmt.Sprintf("%d rows, %[1]d different, from 1 to %[1]d", rows); got != want {
		c.t.Errorf("the table has %s under the tag %q, want %s", got, tag, want)
	}
}

// completes expects a run of 100 rows to end well.
func (c *counting) completes(run *rig.Process) {
	c.t.Helper()
	want := rig.Step{Name: "numbers", Status: "COMPLETED", Read: 100, Written: 100}
	if got := rig.Decode[rig.Report](run.Exits(0)).Steps[0]; got != want {
		c.t.Errorf("the step is %+v, want %+v", got, want)
	}
	c.holds("", 100)
	c.CheckClean()
}
