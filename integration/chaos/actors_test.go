package chaos

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/integration/rig"
)

type role string

const (
	manager role = "manager"
	worker  role = "worker"
)

const (
	exitFailed = iota + 1
	exitRefused
	exitStopped
	exitDone
)

// An actor is a process of the round, with a door of its own to the database.
type actor struct {
	*rig.Process
	role      role
	door      *rig.Proxy
	signalled bool // it was told to end
	killed    bool
	frozen    bool
}

func (r *round) command(more ...string) []string {
	return append(strings.Fields(fmt.Sprintf("%s --partitions=%d --chunk-size=%d --json", r.work.command, r.partitions, r.chunk)), more...)
}

func (r *round) start(role role, more ...string) *actor {
	args := []string{"--slots=2"}
	if role == manager {
		args = r.command(more...)
	}
	a := &actor{role: role, door: r.proxy.Door()}
	a.Process = r.meddled.Through(a.door).Start(string(role), args...)
	r.actors = append(r.actors, a)
	r.note("%.14s is a %s", a, role)
	return a
}

func (r *round) cast(role role) []*actor {
	return slices.DeleteFunc(slices.Clone(r.actors), func(a *actor) bool { return a.role != role })
}

func (r *round) dismiss(a *actor) {
	r.actors = slices.DeleteFunc(r.actors, func(other *actor) bool { return other == a })
	r.note("%.14s exited with %d", a, a.Wait())
}

// tend does what a supervisor and a user would: it replaces workers that have ended, and repeats commands that did not complete.
func (r *round) tend() {
	for _, a := range slices.Clone(r.actors) {
		if a.Running() {
			continue
		}
		r.dismiss(a)
		if a.role == manager && r.finished(a) {
			continue
		}
		if !r.excused(a) {
			verdict := "UNEXPECTED END"
			if strings.Contains(a.Stderr(), "duplicate key") {
				verdict = wrongResult // no input has two equal keys
			}
			r.t.Fatalf("%s: %s exited with %d:\n%s", verdict, a, a.Wait(), a.Stderr())
		}
		if a.role == manager && r.completed() { // a repeatable job would run anew, over the result that is to be checked
			continue
		}
		if r.start(a.role); a.role == manager {
			r.repeats++
		}
	}
}

// finished reports whether a command has seen the work done, by itself or by an earlier one.
func (r *round) finished(a *actor) bool {
	switch a.Wait() {
	case 0, exitDone:
		return true
	case exitRefused:
		return strings.Contains(a.Stderr(), "already exists") && r.completed()
	}
	return false
}

// completed reports whether the latest run has completed.
func (r *round) completed() bool {
	return rig.Value[bool](r.site, `SELECT to_regclass('windrow.windrow_execution') IS NOT NULL`) &&
		rig.Value[bool](r.site, `SELECT coalesce((SELECT status = 'COMPLETED' FROM windrow.windrow_execution ORDER BY id DESC LIMIT 1), false)`)
}

// holding returns the processes of which a trap holds a connection that is alive at both ends. It closes the others.
func (r *round) holding(trap *rig.Trap) (caught []*actor) {
	held := trap.Held()
	if len(held) == 0 {
		return nil
	}
	ports := rig.Value[[]int](r.site, `SELECT ARRAY(SELECT client_port FROM pg_stat_activity WHERE client_port IS NOT NULL)`)
	for _, connection := range held {
		i := slices.IndexFunc(r.actors, func(a *actor) bool { return a.door == connection.Door && !a.killed && a.Running() })
		if i >= 0 && slices.Contains(ports, connection.Port) {
			caught = append(caught, r.actors[i])
		} else {
			connection.HangUp()
		}
	}
	return caught
}

var (
	underWay = regexp.MustCompile(`run \d+(: started|: resuming| has not ended)|worker ready`)
	outage   = regexp.MustCompile(`(?i)connect|conn closed|EOF|SQLSTATE 57P0|broken pipe|JetStream|deadline exceeded|timeout`)
)

// excused reports whether a process had a documented reason to end early.
func (r *round) excused(a *actor) bool {
	said, code := a.Stderr(), a.Wait()
	switch {
	case strings.Contains(said, "goroutine "):
		return false
	case code == exitStopped:
		return r.stopped
	case a.signalled && code <= 0:
		return true
	case !underWay.MatchString(said): // a process that is only starting does not wait for its servers
		return code == exitFailed && (a.signalled || outage.MatchString(said))
	}
	return code == exitFailed && r.ownersStruck >= 3 && strings.Contains(said, "lost its worker 3 times")
}
