package integration

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/integration/rig/jobs"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

func TestResidentWorkerStaysFlatOverAThousandJobs(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.Distributed(t))
	c.Exec(jobs.VitalsTable)
	const slots = 4
	c.Worker(fmt.Sprint("--slots=", slots), "--database-url="+withSetting(t, c.DatabaseURL, "application_name", "resident"))
	pool, err := pgxpool.New(t.Context(), c.DatabaseURL)
	rig.Must(t, err)
	defer pool.Close()
	client, err := windrow.New(t.Context(), windrow.Config{DB: pool, NATSURL: c.NATS.URL, Jobs: jobs.All()})
	rig.Must(t, err)
	defer client.Close()
	finish := func(run *windrow.Run, err error) error {
		if err == nil {
			_, err = run.Wait(t.Context())
		}
		return err
	}

	type vitals struct{ heap, goroutines, connections int }
	after := func(from, to int) vitals {
		var group errgroup.Group
		group.SetLimit(2 * slots)
		for i := from; i < to; i++ {
			group.Go(func() error {
				return finish(windrow.Start(t.Context(), client, jobs.Count, jobs.CountParams{Tag: fmt.Sprint(i), Rows: 3, Parts: 1, Quirk: "none"}))
			})
		}
		rig.Must(t, group.Wait())
		rig.Must(t, finish(windrow.Start(t.Context(), client, jobs.Vitals, struct{}{})))
		now := rig.Value[[]int](c.Site, `SELECT ARRAY[heap, goroutines, (SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND application_name = 'resident')] FROM vitals ORDER BY id DESC LIMIT 1`)
		return vitals{now[0], now[1], now[2]}
	}
	early, late := after(0, 200), after(200, 1000)
	t.Logf("after 200 jobs %+v, after 1,000 %+v", early, late)
	equal(t, "rows", c.rows(), 3000)
	// The margins allow for pools that are still filling, which can add about 1 MB of heap. Another 1 kB kept
	// for each job would pass the margin, and a goroutine or a connection for each would add 800.
	if late.heap > early.heap+3<<19 || late.goroutines > early.goroutines+40 || late.connections == 0 || late.connections > 2*slots+6 {
		t.Errorf("the worker has grown from %+v to %+v", early, late)
	}
}

func TestTwentyJobsAtOnceOnAFreshStockServer(t *testing.T) {
	t.Parallel()
	s, server := rig.Bare(t), pgtest.NewServer(t)
	s.DatabaseURL = server.URL
	s.Exec(`ALTER SYSTEM SET max_connections = 100`)
	server.Stop(t)
	server.Start(t)
	c := newCounting(t, s)
	var runs []*rig.Process
	for i := range jobs.Fleet {
		// As many slots as a larger machine has by default: together they could use far more connections than there are.
		runs = append(runs, c.Manager("run", fmt.Sprint("count-", i+1), fmt.Sprint("tag=", i), "rows=4000", "parts=8", "--chunk-size=50", "--slots=8"))
	}
	for _, run := range runs {
		run.Exits(0)
	}
	for i := range runs {
		c.holds(fmt.Sprint(i), 4000)
	}
	c.CheckClean()
}

func TestThousandsOfOneRowPartitions(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.New(t))
	count(c.Site, "rows=2000", "parts=2000").Exits(0)
	c.holds("", 2000)
	equal(t, "most claims of a partition", c.claims(), 1)
}

func TestManagerHandsOutOnlyAWindowOfALargePlan(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.Distributed(t))
	count(c.Site, "rows=5000", "parts=5000").Await("no worker")
	queued := slices.Collect(maps.Values(c.NATS.Queued(t)))
	if len(queued) != 1 || queued[0] == 0 || queued[0] > 2500 {
		t.Errorf("%v requests are queued for 5,000 partitions", queued)
	}
}

// withPeakMemory runs a command, and measures it as it records the end of its run.
func withPeakMemory(s rig.Site, args ...string) (run *rig.Process, peak int64) {
	proxied, proxy := s.Proxied()
	trap, run := proxy.Hold(rig.BeforeCommit, rig.Ending, 0), proxied.Manager(args...)
	defer trap.Release()
	trap.Await(run)
	return run, run.PeakMemory()
}

func TestLongRowsIntoASlowTableKeepMemoryFlat(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Exec(`CREATE TABLE t (n int CHECK (pg_sleep(0.002)::text = ''), v text)`)
	const rowBytes = 1 << 20
	peakWith := func(rows int) int64 {
		file, err := os.Create(filepath.Join(s.Dir, fmt.Sprint(rows, ".csv")))
		rig.Must(t, err)
		out, long := bufio.NewWriter(file), strings.Repeat("x", rowBytes)
		fmt.Fprintln(out, "n,v")
		for n := range rows {
			fmt.Fprintf(out, "%d,%s\n", n, long)
		}
		rig.Must(t, errors.Join(out.Flush(), file.Close()))
		run, peak := withPeakMemory(s, "load", file.Name(), "--table=t", "--mode=append", "--chunk-size=1000", "--partitions=1", "--json")
		equal(t, "rows", rig.Decode[rig.Report](run.Exits(0)).Steps[0].Written, int64(rows))
		return peak
	}
	const few, many = 40, 200
	if small, large := peakWith(few), peakWith(many); large-small > (many-few)*rowBytes/3 {
		t.Errorf("%d rows took %d MiB, and %d took %d MiB", few, small>>20, many, large>>20)
	}
}

// A connection that a failed COPY pinned would be missed: there are more failures than connections.
func TestChunksThatFailEarlyLeaveASmallPoolWhole(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.New(t))
	c.Exec(`ALTER TABLE numbers ADD CHECK (n % 5000 <> 1)`)
	run := count(c.Site, "rows=100000", "parts=20", "--chunk-size=5000", "--max-rejects=20", "--slots=1",
		"--database-url="+withSetting(t, c.DatabaseURL, "pool_max_conns", "2"))
	equal(t, "the step", rig.Decode[rig.Report](run.Exits(0)).Steps[0],
		rig.Step{Name: "numbers", Status: "COMPLETED", Read: 100_000, Written: 99_980, Rejected: 20})
	equal(t, "rows", c.rows(), 99_980)
	c.CheckClean()
}

func withSetting(t *testing.T, databaseURL, name, value string) string {
	t.Helper()
	address, err := url.Parse(databaseURL)
	rig.Must(t, err)
	query := address.Query()
	query.Set(name, value)
	address.RawQuery = query.Encode()
	return address.String()
}
