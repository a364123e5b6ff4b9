package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

// A round is one workload, run to its end through the faults of a plan.
type round struct {
	*plan
	server *pgtest.Server

	t       *testing.T
	site    rig.Site // reaches the servers directly
	meddled rig.Site
	proxy   *rig.Proxy
	meddler *rig.Meddler
	actors  []*actor
	agenda  []appointment
	began   time.Time
	stopped bool // a stop has been asked for

	ownersStruck int // strikes that can cost a partition its owner
	freshStarts  int // times that the manual says the command starts from the beginning

	mu      sync.Mutex
	diary   []string
	strikes []strike

	landed   []string // the names of the faults that struck a live run
	repeats  int
	replaced bool // a late command ran the job anew, so what the faults did to the output is unknown
}

type appointment struct {
	at time.Time
	do func()
}

type strike struct {
	name    string
	at      time.Time
	setback bool
}

func (r *round) play(t *testing.T) {
	r.t, r.began = t, time.Now()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if t.Failed() || *onlyRound > 0 {
			t.Logf("the plan: %s\nwhat happened:\n%s", r.plan, strings.Join(r.diary, "\n"))
		}
	}()
	want := r.expected()
	r.site = r.freshSite()
	r.meddled = r.site
	if !r.embedded {
		r.site.NATS = rig.StartNATS(t)
		r.meddled, r.meddler = r.site.Meddled()
	}
	_, r.proxy = r.site.Proxied()
	if !r.embedded {
		r.start(worker).Await("worker ready")
		r.start(worker).Await("worker ready")
	}
	r.weather()
	r.until("the run has ended", func() bool { return len(r.cast(manager)) == 0 && len(r.agenda) == 0 })
	r.check(want)
	r.count()
}

// freshSite empties the server, and prepares the workload's tables and input.
func (r *round) freshSite() rig.Site {
	s := rig.Bare(r.t)
	if s.DatabaseURL = r.server.URL; r.work.custom {
		s = s.Custom()
	}
	s.Exec(terminateBackends + `; DROP SCHEMA IF EXISTS windrow, public CASCADE; CREATE SCHEMA public; ` + r.work.setup)
	if r.work.input != nil {
		s.Write(inputName, r.work.input(r.t, *seed))
	}
	return s
}

// weather starts the command, and deals each blow at its moment.
func (r *round) weather() {
	hold := func(i int) *rig.Trap {
		if i == len(r.blows) {
			return nil
		}
		return r.proxy.HoldAfterTotal(r.blows[i].point, r.blows[i].pattern, r.blows[i].pass)
	}
	next := hold(0)
	r.start(manager)
	for i, b := range r.blows {
		trap := next
		var caught []*actor
		r.until("the moment of "+b.String(), func() bool {
			caught = r.holding(trap)
			return len(caught) > 0 || len(r.cast(manager)) == 0
		})
		if len(caught) == 0 {
			trap.Release()
			return
		}
		// The next trap is set before this one opens, so that the run cannot slip through to its end.
		holdNext := sync.OnceFunc(func() { next = hold(i + 1) })
		if !b.alone {
			holdNext()
		}
		if b.lag > 0 {
			trap.Release()
			time.Sleep(b.lag)
		}
		r.note("%s", b)
		b.strike(&scene{round: r, blow: b, trap: trap, caught: caught, dice: rand.New(rand.NewPCG(b.dice, 0)), holdNext: holdNext})
		holdNext()
		trap.Release()
	}
}

// until keeps the processes and the agenda going until a condition holds.
func (r *round) until(what string, done func() bool) {
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(4 * time.Millisecond) {
		for i := 0; i < len(r.agenda); i++ {
			if due := r.agenda[i]; time.Now().After(due.at) {
				r.agenda = slices.Delete(r.agenda, i, i+1)
				i--
				due.do()
			}
		}
		if r.tend(); done() {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("HANG: waited %s for this: %s\n%s", rig.Patience, what, rig.Value[string](r.site, `SELECT concat_ws(E'\n',
				(SELECT string_agg(concat_ws(' ', 'backend', pid, application_name, state, wait_event, left(query, 100)), E'\n')
					FROM pg_stat_activity WHERE backend_type = 'client backend' AND state <> 'idle'),
				(SELECT string_agg(concat_ws(' ', 'partition', id, status, token, attempts), E'\n') FROM windrow.windrow_partition WHERE status <> 'COMPLETED'))`))
		}
	}
}

func (r *round) after(delay time.Duration, do func()) {
	r.agenda = append(r.agenda, appointment{time.Now().Add(delay), do})
}

func (r *round) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.diary = append(r.diary, fmt.Sprintf("  %s %6.2fs ", time.Now().Format(time.TimeOnly), time.Since(r.began).Seconds())+fmt.Sprintf(format, args...))
}

// check comes once every command has ended, and every frozen process has woken.
func (r *round) check(want *result) {
	r.site.CheckClean()
	for _, a := range r.cast(worker) {
		// Before it has set its handler, the signal simply ends it.
		if ready := strings.Contains(a.Stderr(), "worker ready"); a.TrySignal(syscall.SIGTERM) && a.Wait() != 0 && ready {
			r.t.Errorf("%s did not leave cleanly", a)
		}
	}
	if r.work.once {
		r.site.Manager(r.command()...).Exits(exitDone)
	}
	r.compare(r.work.result(r, r.site), want)
	// Behind a black hole a backend may outlive its process, but it must not keep rows locked.
	rig.Eventually(r.t, func() error {
		if locking := rig.Value[[]string](r.site, `SELECT ARRAY(SELECT concat_ws(', ', application_name, state, query)
			FROM pg_stat_activity WHERE application_name LIKE 'windrow%' AND backend_xid IS NOT NULL)`); len(locking) > 0 {
			return fmt.Errorf("transactions are left open: %q", locking)
		}
		return nil
	})
}

// count keeps the strikes that fell, by the database's own record, within a run of the instance whose result was
// compared. A setback may have ended an earlier one, and has checks of its own. Nothing else may have started over.
func (r *round) count() {
	compared := rig.Value[int64](r.site, `SELECT min(instance_id) FROM windrow.windrow_execution WHERE status = 'COMPLETED'`)
	instances := rig.Value[[]int64](r.site, `SELECT ARRAY(SELECT id FROM windrow.windrow_instance ORDER BY id)`)
	earlier := slices.Index(instances, compared)
	if earlier != r.freshStarts {
		r.t.Errorf("STARTED OVER: %d instances came before the one that completed, want %d", earlier, r.freshStarts)
	}
	if r.replaced = earlier < len(instances)-1; r.replaced {
		if r.work.once {
			r.t.Errorf("%s: a job that is not repeatable ran anew", wrongResult)
		}
		r.t.Logf("%s: a later instance replaced the result, so no fault counts", r.work.name)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	times, setback := make([]time.Time, len(r.strikes)), make([]bool, len(r.strikes))
	for i, s := range r.strikes {
		times[i], setback[i] = s.at, s.setback
	}
	for i, live := range rig.Value[[]bool](r.site, `SELECT ARRAY(
		SELECT EXISTS (SELECT FROM windrow.windrow_execution WHERE at BETWEEN started_at AND ended_at AND (instance_id = $3 OR setback))
		FROM unnest($1::timestamptz[], $2::boolean[]) WITH ORDINALITY AS strike(at, setback, n) ORDER BY n)`, times, setback, compared) {
		if live {
			r.landed = append(r.landed, r.strikes[i].name)
		}
	}
	r.t.Logf("%s: %d of %d faults landed, %d repeats", r.work.name, len(r.landed), len(r.blows), r.repeats)
}
