package integration

import (
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

// With one slot, a partition runs as far ahead of the others as it can.
func TestTrapHoldsAnOwnerThatHasCommitted(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, rig.New(t))
	trap, run := o.holdIn(articleChunk, rig.MidCopy), o.run("--slots=1")
	trap.Await(run)
	equal(t, "the partitions", rig.Value[string](o.Site, `SELECT string_agg(p.status || ' ' || written, ', ' ORDER BY written DESC)
		FROM windrow.windrow_partition p JOIN windrow.windrow_step s ON s.id = step_id WHERE name = 'build-articles'`), "STARTED 20, PENDING 0, PENDING 0")
	trap.Release()
	o.survived(run)
}

func TestTrapCountsForEachOwner(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.New(t))
	// The partitions have 3, 3 and 4 chunks, so only the last has more than may pass.
	trap, run := c.proxy.Hold(rig.MidCopy, rig.Chunk, 3), count(c.proxied, "parts=3", "--chunk-size=11", "--slots=1")
	trap.Await(run)
	equal(t, "rows of the held partition", rig.Value[int](c.Site, `SELECT written FROM windrow.windrow_partition WHERE status = 'STARTED'`), 33)
	trap.Release()
	c.completes(run)
}

// Another run's black hole is the clock: the hold is older by the time that one is found out.
func TestHeldConnectionIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.New(t))
	held, run := c.proxy.Hold(rig.MidCopy, rig.Chunk, 1), count(c.proxied)
	held.Await(run)

	clock := newCounting(t, rig.New(t))
	hole, other := clock.proxy.Hold(rig.MidCopy, rig.Chunk, 1), count(clock.proxied)
	hole.Await(other)
	hole.BlackHole()
	other.Await("going back to the checkpoint")

	held.Release()
	c.completes(run)
	equal(t, "claims", c.claims(), 1)
}
