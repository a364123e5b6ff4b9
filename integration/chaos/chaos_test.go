// Package chaos is the fault harness: seeded storms of faults against real processes,
// after each of which the result must equal that of an undisturbed run.
//
//	go test ./integration/chaos                                   # every workload once, with brief storms
//	go test ./integration/chaos -v -timeout 1h -run Chaos -args -seed 7 -faults 1000 -sites 8
//	go test ./integration/chaos -v -run Chaos -args -seed 7 -round 31  # one round again
//	go test ./integration/chaos -v -timeout 1h -run Teeth -args -teeth
//
// The seed and a round's number settle its workload, input, flags and faults, and the
// moment of each fault. How the processes interleave is up to the machine.
package chaos

import (
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

var (
	seed      = flag.Uint64("seed", 1, "settles the schedule of workloads and faults")
	quota     = flag.Int("faults", 0, "go on until this many faults have landed; 0 plays every workload once, with brief storms")
	brief     = flag.Bool("brief", false, "make the storms a quarter as long")
	sites     = flag.Int("sites", 8, "rounds that run at once, each on a Postgres of its own")
	onlyRound = flag.Int("round", 0, "play only this round")
	only      = flag.String("workloads", "", "pass over the rounds of workloads whose names do not match this pattern")
	keepGoing = flag.Bool("keep-going", false, "go on after a round has failed")
)

func TestMain(m *testing.M) { rig.Main(m) }

// fullRun is the number of faults among which every kind must have landed.
const fullRun = 1000

func TestChaos(t *testing.T) {
	slice := *quota == 0 && *onlyRound == 0
	c := &campaign{
		brief: *brief || slice, played: map[string]int{},
		wanted: regexp.MustCompile(*only), faults: map[string]int{}, runs: map[string]int{},
	}
	started := time.Now()
	var all sync.WaitGroup
	for site := range *sites {
		all.Go(func() { t.Run(fmt.Sprint("site", site+1), c.occupy) })
	}
	all.Wait()
	t.Logf("seed %d\n%s", *seed, c.table(time.Since(started)))
	if len(c.played) == 0 {
		t.Error("no round was played")
	}
	if slice && c.failed == 0 {
		for _, w := range workloads {
			if c.wanted.MatchString(w.name) && c.played[w.name] != 1 {
				t.Errorf("%s was played %d times, want once", w.name, c.played[w.name])
			}
		}
		if c.landed < len(c.played) {
			t.Errorf("only %d faults landed in %d rounds", c.landed, len(c.played))
		}
	}
	for _, f := range slices.Concat(setbacks, storm, finales) {
		if c.landed >= fullRun && *only == "" && c.faults[f.name] == 0 {
			t.Errorf("this fault never landed: %s", f.name)
		}
	}
}

// A campaign deals out rounds, and sums up what happened in them.
type campaign struct {
	wanted *regexp.Regexp // of workloads' names
	brief  bool

	mu              sync.Mutex
	dealt           int
	landed, planned int // faults of the rounds that are over, and of those under way
	faults, runs    map[string]int
	played          map[string]int
	repeats, failed int
	replaced        int
}

// occupy plays rounds on one server for as long as more are needed.
func (c *campaign) occupy(t *testing.T) {
	server := sync.OnceValue(func() *pgtest.Server { return pgtest.NewServer(t) })
	for p := c.deal(); p != nil; p = c.deal() {
		r := &round{plan: p, server: server()}
		passed := t.Run(fmt.Sprint("round", p.number), r.play)
		if c.record(r, passed); !passed {
			t.Logf("to play it again: go test ./integration/chaos -v -run Chaos -args -seed %d -round %d -brief=%t", *seed, p.number, c.brief)
			server().Crash(t) // it may have been left down
			server().Start(t)
		}
	}
}

func (c *campaign) deal() *plan {
	c.mu.Lock()
	defer c.mu.Unlock()
	if *quota > 0 && c.landed+c.planned >= *quota || c.failed > 0 && !*keepGoing || c.failed >= 20 || *onlyRound > 0 && c.dealt > 0 {
		return nil
	}
	for range workloads {
		if c.dealt++; *quota == 0 && c.dealt > len(workloads) {
			break
		}
		if p := draw(*seed, max(c.dealt, *onlyRound), c.brief); c.wanted.MatchString(p.work.name) {
			c.planned += len(p.blows)
			return p
		}
	}
	return nil
}

func (c *campaign) record(r *round, passed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.planned -= len(r.blows)
	c.played[r.work.name]++
	if !passed {
		c.failed++
		return
	}
	if r.replaced {
		c.replaced++
		return
	}
	for _, name := range r.landed {
		c.faults[name]++
	}
	c.landed += len(r.landed)
	c.runs[r.work.name]++
	c.repeats += r.repeats
}

func (c *campaign) table(took time.Duration) string {
	var text strings.Builder
	out := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	section := func(title string, counts map[string]int) {
		total := 0
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(out, "  %s\t%5d\n", name, counts[name])
			total += counts[name]
		}
		fmt.Fprintf(out, "%s\t%5d\n\t\n", title, total)
	}
	section("faults that landed in a live run", c.faults)
	section("runs that equal an undisturbed one", c.runs)
	fmt.Fprintf(out, "runs not counted, as a later one replaced the result\t%5d\n", c.replaced)
	fmt.Fprintf(out, "runs that failed a check\t%5d\nrepeats of the command\t%5d\nseconds\t%5.0f\n", c.failed, c.repeats, took.Seconds())
	_ = out.Flush() // a Builder takes everything
	return text.String()
}

func TestTheSeedSettlesTheSchedule(t *testing.T) {
	for number := 1; number <= 50; number++ {
		first := draw(7, number, false).String()
		if again := draw(7, number, false).String(); again != first {
			t.Fatalf("one seed gave\n%s\nand then\n%s", first, again)
		}
		if draw(8, number, false).String() == first {
			t.Fatalf("two seeds gave\n%s", first)
		}
	}
}
