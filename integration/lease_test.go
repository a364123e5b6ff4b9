package integration

import (
	"syscall"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestBusyWorkerKeepsItsLease(t *testing.T) {
	t.Parallel()
	for name, quirk := range map[string]string{"in a slow chunk": "sleep", "under full CPU load": "burn"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCounting(t, rig.Distributed(t))
			c.Worker()
			c.Worker()
			c.completes(count(c.Site, "quirk="+quirk, "at=35"))
			equal(t, "claims", c.claims(), 1)
		})
	}
	t.Run("in a slow statement", func(t *testing.T) {
		t.Parallel()
		c := newCounting(t, rig.New(t))
		c.Exec(`ALTER TABLE numbers ADD CHECK (CASE n WHEN 35 THEN pg_sleep(8)::text = '' ELSE true END)`)
		c.completes(count(c.Site))
		equal(t, "claims", c.claims(), 1)
	})
}

func TestBlackHoledConnection(t *testing.T) {
	t.Parallel()
	for name, point := range map[string]rig.Point{"in mid-COPY": rig.MidCopy, "before COMMIT": rig.BeforeCommit, "after COMMIT": rig.AfterCommit} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCounting(t, rig.New(t))
			trap, run := c.proxy.Hold(point, rig.Chunk, 3), count(c.proxied)
			trap.Await(run)
			trap.BlackHole()
			c.completes(run)
			equal(t, "claims", c.claims(), 2)
		})
	}
}

// The backend has locked rows of the state, and never hears that its client has given up.
func TestBlackHoleBeforeAShortTransactionCommits(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{"heartbeat": rig.Heartbeat, "claim": claiming} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCounting(t, rig.Distributed(t))
			victim := c.proxied.Worker()
			chunks, trap := c.proxy.Hold(rig.AfterCommit, rig.Chunk, 0), c.proxy.Hold(rig.BeforeCommit, statement, 0)
			run := count(c.Site)
			if statement == rig.Heartbeat { // it must be one that renews a lease
				trap.Release()
				chunks.Await(run)
				trap = c.proxy.Hold(rig.BeforeCommit, statement, 0)
			}
			trap.Await(run)
			trap.BlackHole()
			victim.Kill()
			chunks.Cut()
			c.Worker()
			c.completes(run)
		})
	}
}

const claiming = `WITH claimed AS`

func TestKilledJustAfterCommitDoublesNothing(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.New(t))
	trap, run := c.proxy.Hold(rig.AfterCommit, rig.Chunk, 2), count(c.proxied)
	trap.Await(run)
	run.Kill()
	trap.Cut()
	equal(t, "rows after three chunks", c.rows(), 30)
	c.completes(count(c.Site))
}

func TestWorkerThatLosesTheDatabaseIsRelieved(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.Distributed(t))
	c.proxied.Worker("--slots=1")
	trap, run := c.proxy.Hold(rig.AfterCommit, claiming, 0), count(c.Site, "parts=2")
	trap.Await(run)
	c.proxy.Refuse()
	c.Worker()
	c.completes(run)
	equal(t, "claims", c.claims(), 2)
}

func TestPartitionThatKillsItsWorkersIsNamed(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.Distributed(t))
	for range 4 {
		c.Worker("--slots=1")
	}
	count(c.Site, "parts=2", "quirk=die", "at=51").Exits(exitFailed).Says("partition 1 lost its worker 3 times", "to resume: ")
	equal(t, "claims", c.claims(), 3)
}

// BenchmarkTakeover measures, with default settings, the time from a signal to a worker
// until another has committed a chunk of its partition. It fails past the promised time.
func BenchmarkTakeover(b *testing.B) {
	for name, end := range map[string]struct {
		signal   syscall.Signal
		promised time.Duration
	}{"death": {syscall.SIGKILL, 10 * time.Second}, "polite stop": {syscall.SIGTERM, time.Second}} {
		b.Run(name, func(b *testing.B) {
			c := newCounting(b, rig.Distributed(b))
			owner := c.Worker()
			count(c.Site, "rows=1000000000")
			c.Await(`SELECT EXISTS (SELECT FROM numbers)`)
			var total, worst time.Duration
			for b.Loop() {
				door := c.proxy.Door()
				relief, committed := c.Through(door).Worker(), door.Hold(rig.AfterCommit, rig.Chunk, 0)
				signalled := time.Now()
				owner.Signal(end.signal)
				committed.Await(relief)
				took := time.Since(signalled)
				committed.Release()
				total, worst, owner = total+took, max(worst, took), relief
			}
			if worst > end.promised {
				b.Errorf("a takeover took %s, want at most %s", worst, end.promised)
			}
			b.ReportMetric(0, "ns/op") // it would include starting the workers
			b.ReportMetric(total.Seconds()/float64(b.N), "mean-s")
			b.ReportMetric(worst.Seconds(), "worst-s")
		})
	}
}

func TestStopAroundACommitIsResumable(t *testing.T) {
	t.Parallel()
	for name, point := range map[string]rig.Point{"before": rig.MidCopy, "during": rig.BeforeCommit, "after": rig.AfterCommit} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCounting(t, rig.New(t))
			trap, run := c.proxy.Hold(point, rig.Chunk, 2), count(c.proxied)
			trap.Await(run)
			stop := c.Manager("stop", "1")
			c.Await(`SELECT status = 'STOPPING' FROM windrow.windrow_execution`)
			trap.Release()
			stop.Exits(0).Await("run 1 is STOPPED")
			written := rig.Decode[rig.Report](run.Exits(exitStopped)).Steps[0].Written
			if equal(t, "rows", c.rows(), int(written)); written < 30 || written == 100 {
				t.Errorf("it stopped after %d rows", written)
			}
			c.completes(c.Manager("restart", "1", "--json"))
		})
	}
}
