package chaos

import (
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// A fault is a kind of trouble.
type fault struct {
	name   string
	when   func(*rand.Rand, *plan) moment
	strike func(*scene)
	needs  func(*plan) bool // nil if it suits every round
	alone  bool             // no trap is set for the next fault until this one says so
}

// A scene is a round at the moment of a fault.
type scene struct {
	*round
	blow     blow
	trap     *rig.Trap
	caught   []*actor // those of which the trap holds a live connection
	dice     *rand.Rand
	holdNext func()
}

func distributed(p *plan) bool { return !p.embedded }

var afterCommit = inChunk(rig.AfterCommit)

// sleeper freezes a worker between transactions, where a takeover finds no backend to end.
var sleeper = &fault{name: "worker: frozen past its lease", when: afterCommit, strike: freeze(worker, pastLease), needs: distributed}

// storm has the faults that a run must outlast, or resume from by the same command. Each strikes
// while the effects of those before it last.
var storm = []*fault{
	{name: "worker: kill -9", when: anyTime, strike: end(worker, syscall.SIGKILL), needs: distributed},
	{name: "worker: SIGTERM", when: anyTime, strike: end(worker, syscall.SIGTERM), needs: distributed},
	{name: "worker: frozen briefly", when: anyTime, strike: freeze(worker, 0), needs: distributed},
	sleeper,
	{
		name: "worker: frozen in mid-COPY", when: inChunk(rig.MidCopy), strike: freezeInCopy,
		needs: func(p *plan) bool { return distributed(p) && p.work.copies },
	},
	{name: "worker: cut off past its lease", when: anyTime, strike: cutOff(worker), needs: distributed},
	{name: "manager: kill -9", when: anyTime, strike: end(manager, syscall.SIGKILL)},
	{name: "manager: SIGTERM", when: anyTime, strike: end(manager, syscall.SIGTERM)},
	{name: "manager: frozen briefly", when: anyTime, strike: freeze(manager, 0)},
	{name: "manager: frozen past its lease", when: anyTime, strike: freeze(manager, pastLease)},
	{name: "manager: a second on the run", when: anyTime, strike: twin},
	{name: "Postgres: restarted", when: anyTime, strike: restartPostgres},
	{name: "Postgres: crashed", when: anyTime, strike: crashPostgres},
	{name: "Postgres: backends terminated", when: anyTime, strike: terminate},
	{name: "NATS: restarted", when: anyTime, strike: restartNATS(false), needs: distributed},
	{name: "NATS: store wiped", when: anyTime, strike: restartNATS(true), needs: distributed},
	{name: "messages: doubled", when: anyTime, strike: meddle(double), needs: distributed},
	{name: "messages: delayed", when: anyTime, strike: meddle(delay), needs: distributed},
	{name: "messages: dropped", when: anyTime, strike: meddle(func(rig.Message, uint32) {}), needs: distributed},
	{name: "messages: garbled", when: anyTime, strike: meddle(garble), needs: distributed},
	{name: "connection: cut", when: inTransaction, strike: cut},
	{name: "connection: cut after COMMIT", when: afterCommit, strike: cut},
	{name: "connection: black-holed", when: inTransaction, strike: blackHole},
	{name: "connection: black-holed after COMMIT", when: afterCommit, strike: blackHole},
}

// finales strike as the run is about to end.
var finales = []*fault{
	{name: "end: stop races with completion", when: atTheEnd(publishing, completing), strike: stop},
	{name: "end: manager killed", when: atTheEnd(publishing, publishing, completing), strike: end(manager, syscall.SIGKILL)},
	{name: "end: manager frozen past its lease", when: atTheEnd(publishing), strike: freeze(manager, pastLease)},
	{name: "end: Postgres crashed", when: atTheEnd(publishing, publishing, completing), strike: crashPostgres},
}

// hit records that the fault is striking now.
func (s *scene) hit() { s.hitAt(time.Now()) }

func (s *scene) hitAt(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.strikes = append(s.strikes, strike{s.blow.name, at, s.blow.alone})
}

// hitIfLeaseLapses is for a process that has just been silenced. The function that it returns is to be called as
// the silence ends, and records the strike if the process has lost a lease meanwhile.
func (s *scene) hitIfLeaseLapses(a *actor) (settle func()) {
	const running = `SELECT ARRAY(SELECT token FROM windrow.windrow_lease WHERE token = ANY($1) AND expires_at > clock_timestamp())`
	at := time.Now()
	var owned []string
	s.after(time.Second, func() { // a release that was on its way has arrived by then
		if tokens := a.door.Tokens(); len(tokens) > 0 {
			owned = rig.Value[[]string](s.site, running, tokens)
		}
	})
	return func() {
		if len(owned) > 0 && len(rig.Value[[]string](s.site, running, owned)) < len(owned) {
			s.hitAt(at)
		}
	}
}

// strikeOwner notes a strike that can cost a partition its owner, if the process is one that runs partitions.
func (s *scene) strikeOwner(a *actor) {
	if a.role == worker || s.embedded {
		s.ownersStruck++
	}
}

// victim prefers the process that the trap has caught. It returns nil if all of the role are frozen or leaving.
func (s *scene) victim(role role) *actor {
	able := slices.DeleteFunc(s.cast(role), func(a *actor) bool { return a.frozen || a.signalled })
	if i := slices.IndexFunc(able, func(a *actor) bool { return slices.Contains(s.caught, a) }); i >= 0 {
		return able[i]
	}
	if len(able) == 0 {
		return nil
	}
	return pick(s.dice, able...)
}

// signal returns the process that it hit, or nil.
func (s *scene) signal(role role, signal syscall.Signal) *actor {
	a := s.victim(role)
	if a == nil || !a.TrySignal(signal) {
		return nil
	}
	s.note("%.14s: %s", a, signal)
	return a
}

func end(role role, signal syscall.Signal) func(*scene) {
	return func(s *scene) {
		a := s.signal(role, signal)
		if a == nil {
			return
		}
		s.hit()
		if a.signalled, a.killed = true, signal == syscall.SIGKILL; a.killed {
			s.strikeOwner(a)
		}
		s.stopped = s.stopped || role == manager && signal == syscall.SIGTERM
		if signal == syscall.SIGKILL && s.dice.IntN(2) == 0 { // what it had sent may or may not arrive
			s.trap.Cut()
		}
	}
}

const pastLease = repo.LeaseTime + time.Second

func freeze(role role, atLeast time.Duration) func(*scene) {
	return func(s *scene) {
		switch a := s.signal(role, syscall.SIGSTOP); {
		case a == nil:
		case atLeast == 0:
			s.hit()
			s.thawAfter(0, a, func() {})
		default:
			if role == manager && len(s.cast(manager)) < mostManagers {
				s.start(manager)
			}
			s.strikeOwner(a)
			s.thawAfter(atLeast, a, s.hitIfLeaseLapses(a))
		}
	}
}

// freezeInCopy counts only if the worker is one whose COPY is held.
func freezeInCopy(s *scene) {
	if a := s.signal(worker, syscall.SIGSTOP); a != nil {
		if slices.Contains(s.caught, a) {
			s.hit()
		}
		s.strikeOwner(a)
		s.thawAfter(pastLease, a, func() {})
	}
}

func (s *scene) thawAfter(atLeast time.Duration, a *actor, first func()) {
	a.frozen = true
	s.after(atLeast+upTo(s.dice, 1500*time.Millisecond), func() {
		first()
		// At worst it works on before a heartbeat tells it what it has lost, and only the fence is in its way.
		s.after(500*time.Millisecond, a.door.Hold(rig.BeforeStatement, rig.Heartbeat, 0).Release)
		a.TrySignal(syscall.SIGCONT)
		a.frozen = false
	})
}

// cutOff delays all that a process says to the database.
func cutOff(role role) func(*scene) {
	return func(s *scene) {
		if a := s.victim(role); a != nil {
			s.strikeOwner(a)
			silence, settle := a.door.Hold(rig.BeforeStatement, anything, 0), s.hitIfLeaseLapses(a)
			s.after(pastLease+upTo(s.dice, time.Second), func() {
				settle()
				silence.Release()
			})
		}
	}
}

const mostManagers = 3

func twin(s *scene) {
	if len(s.cast(manager)) < mostManagers {
		s.hit()
		s.start(manager)
	}
}

// stop counts only if it met a live run. Otherwise it must be refused for coming too late.
func stop(s *scene) {
	id := rig.Value[string](s.site, `SELECT max(id)::text FROM windrow.windrow_execution`)
	s.stopped = true
	at, command := time.Now(), s.site.Manager("stop", id)
	time.Sleep(upTo(s.dice, 150*time.Millisecond)) // about as long as the command takes to get there
	s.trap.Release()
	s.until("the stop command has ended", func() bool { return !command.Running() })
	if command.Wait() == 0 {
		s.hitAt(at)
	} else {
		command.Exits(exitRefused).Says("run "+id, ": it is ")
	}
}

func restartPostgres(s *scene) {
	s.hit()
	s.server.Stop(s.t)
	s.trap.Release()
	s.server.Start(s.t)
}

func crashPostgres(s *scene) {
	s.hit()
	s.server.Crash(s.t)
	s.trap.Release()
	s.server.Start(s.t)
}

const terminateBackends = `SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name LIKE 'windrow%'`

func terminate(s *scene) {
	if rig.Value[int](s.site, terminateBackends) > 0 {
		s.hit()
	}
}

func restartNATS(wipe bool) func(*scene) {
	return func(s *scene) {
		s.hit()
		s.site.NATS.Kill()
		if wipe {
			rig.Must(s.t, os.RemoveAll(s.site.NATS.Store))
		}
		s.site.NATS.Start(s.t)
	}
}

// meddle tampers with the next few messages, which count as one fault.
func meddle(tamper func(message rig.Message, roll uint32)) func(*scene) {
	return func(s *scene) {
		for i := range 1 + s.dice.IntN(3) {
			roll := s.dice.Uint32()
			s.meddler.Intercept(func(message rig.Message) {
				if i == 0 {
					s.hit()
				}
				tamper(message, roll)
			})
		}
	}
}

func double(message rig.Message, roll uint32) {
	message.Send()
	message.SendAfter(time.Duration(roll%300) * time.Millisecond)
}

func delay(message rig.Message, roll uint32) {
	message.SendAfter(time.Duration(200+roll%2000) * time.Millisecond)
}

// garble flips a bit, which may leave a well-formed message about something else.
func garble(message rig.Message, roll uint32) {
	message.Payload[int(roll>>3)%len(message.Payload)] ^= 1 << (roll & 7)
	message.Send()
}

func cut(s *scene) {
	s.hit()
	s.trap.Cut()
}

func blackHole(s *scene) {
	s.hit()
	s.ownersStruck++
	s.trap.BlackHole()
}
