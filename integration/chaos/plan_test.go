package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/windrow-batch/windrow/integration/rig"
)

// A plan is all that the seed settles about a round.
type plan struct {
	number            int
	work              *workload
	embedded          bool // the manager runs NATS and the worker itself
	partitions, chunk int
	blows             []blow
}

// A blow is a fault at a moment.
type blow struct {
	*fault
	moment
	// dice seeds the choices that the fault makes as it strikes.
	dice uint64
}

// A moment is when a fault strikes. The proxy holds the run there, so a small input lasts for all its faults.
type moment struct {
	point   rig.Point
	pattern string
	pass    int
	// lag, if there is any, is how long the run goes on from there before the fault strikes, wherever it then is.
	lag time.Duration
}

// Patterns of transactions, beside those of rig.
const (
	anything   = `.`
	publishing = `(?i)timeout = 0|\bANALYZE |RENAME TO|SET spent`
	completing = rig.Ending
)

var (
	patternNames = map[string]string{rig.Chunk: "chunk", anything: "transaction", publishing: "publication", completing: "completion"}
	pointNames   = map[rig.Point]string{
		rig.MidCopy: "in mid-COPY", rig.BeforeCommit: "before COMMIT", rig.AfterCommit: "after COMMIT", rig.BeforeStatement: "before a statement",
	}
)

func (b blow) String() string {
	return fmt.Sprintf("%s, %s %s of a %s, once %d have passed", b.name, b.lag, pointNames[b.point], patternNames[b.pattern], b.pass)
}

func (p *plan) String() string {
	text := fmt.Sprintf("%s, embedded %t, %d partitions, chunks of %d", p.work.name, p.embedded, p.partitions, p.chunk)
	for _, b := range p.blows {
		text += "\n  " + b.String()
	}
	return text
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func upTo(dice *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(dice.Int64N(most.Microseconds())+1) * time.Microsecond
}

// draw plans a round: perhaps a setback, then a storm, then a fault at the very end.
func draw(seed uint64, number int, brief bool) *plan {
	dice := rand.New(rand.NewPCG(seed, uint64(number)))
	p := &plan{
		number: number, work: workloads[(number-1)%len(workloads)], embedded: dice.IntN(5) == 0,
		partitions: 5 + dice.IntN(16), chunk: 6 + dice.IntN(7),
	}
	add := func(faults []*fault) {
		f := pick(dice, slices.DeleteFunc(slices.Clone(faults), func(f *fault) bool { return f.needs != nil && !f.needs(p) })...)
		p.blows = append(p.blows, blow{f, f.when(dice, p), dice.Uint64()})
	}
	if dice.IntN(3) > 0 {
		add(setbacks)
	}
	length := 8 + dice.IntN(9)
	if brief {
		length /= 4
	}
	for range length {
		add(storm)
	}
	// Earlier in the storm, some later fault tends to cut its connections before it can try the fence.
	if distributed(p) && dice.IntN(2) == 0 {
		add([]*fault{sleeper})
	}
	add(finales)
	return p
}

// inChunk is a point in one of the next few chunks.
func inChunk(points ...rig.Point) func(*rand.Rand, *plan) moment {
	return func(dice *rand.Rand, _ *plan) moment {
		return moment{point: pick(dice, points...), pattern: rig.Chunk, pass: 1 + dice.IntN(5)}
	}
}

// inTransaction is a point in a chunk or in any other transaction: a claim, a heartbeat, a look by the manager.
func inTransaction(dice *rand.Rand, p *plan) moment {
	points := []rig.Point{rig.BeforeStatement, rig.BeforeCommit, rig.AfterCommit}
	if dice.IntN(3) == 0 {
		return moment{point: pick(dice, points...), pattern: anything, pass: dice.IntN(15)}
	}
	if p.work.copies {
		points = append(points, rig.MidCopy)
	}
	return inChunk(points...)(dice, p)
}

// anyTime may also fall between transactions.
func anyTime(dice *rand.Rand, p *plan) moment {
	m := inTransaction(dice, p)
	if dice.IntN(3) == 0 {
		m.lag = upTo(dice, 20*time.Millisecond)
	}
	return m
}

// atTheEnd is a point in the last transactions of a run.
func atTheEnd(patterns ...string) func(*rand.Rand, *plan) moment {
	return func(dice *rand.Rand, p *plan) moment {
		m := moment{point: pick(dice, rig.BeforeStatement, rig.BeforeCommit), pattern: pick(dice, patterns...)}
		if !p.work.staged {
			m.pattern = completing
		}
		if m.pattern == publishing && dice.IntN(4) == 0 {
			m.point = rig.AfterCommit
		}
		if m.pattern == publishing && m.point == rig.BeforeStatement {
			m.pass, m.lag = dice.IntN(2), upTo(dice, 4*time.Millisecond) // such as while files are moved
		}
		return m
	}
}
