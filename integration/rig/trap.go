package rig

import (
	"context"
	"regexp"
	"slices"
	"sync"
	"time"
)

// A Point is a moment in a transaction at which a [Proxy] can stop it.
type Point int

const (
	// MidCopy is when the server has half of a COPY's first rows.
	MidCopy Point = iota
	// BeforeCommit is when the client has sent COMMIT and the server has not seen it.
	BeforeCommit
	// AfterCommit is when the server has committed and the client has not heard.
	AfterCommit
	// BeforeStatement is when the client has sent any statement but COMMIT and the server has not seen it.
	BeforeStatement
)

// Patterns by which a trap knows the engine's transactions.
const (
	Chunk     = `application_name = '[^']*'; SET LOCAL synchronous_commit = off`
	Heartbeat = `WITH renewed AS`
)

// A Trap holds the transactions that reach a point. The other connections, such as
// those that renew leases, go on, so a run waits there for as long as a test likes.
type Trap struct {
	proxy     *Proxy
	point     Point
	statement *regexp.Regexp
	pass      int    // guarded by proxy.mu
	held      []Held // guarded by proxy.mu

	once   sync.Once
	sprung chan struct{}
	opened chan struct{}
	cut    bool // settled before opened is closed
}

// Hold sets a trap for transactions that have run a statement matching a pattern.
// It lets the first pass of them go by, and holds all others until it is opened.
func (p *Proxy) Hold(point Point, pattern string, pass int) *Trap {
	trap := &Trap{
		proxy: p, point: point, statement: regexp.MustCompile(pattern), pass: pass,
		sprung: make(chan struct{}), opened: make(chan struct{}),
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, trap)
	return trap
}

// Held is a connection in a trap. Either end may have died since it was caught.
type Held struct {
	// Door is the proxy or door through which it came.
	Door *Proxy
	// Port is its client_port in pg_stat_activity.
	Port int
	// HangUp closes it.
	HangUp func()

	open context.Context
}

func (t *Trap) spring(connection Held) {
	t.proxy.mu.Lock()
	defer t.proxy.mu.Unlock()
	t.held = append(t.held, connection)
	t.once.Do(func() { close(t.sprung) })
}

// Held returns the connections that the trap has caught and the proxy has not closed, oldest first.
func (t *Trap) Held() []Held {
	t.proxy.mu.Lock()
	defer t.proxy.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.held), func(h Held) bool { return h.open.Err() != nil })
}

// Await waits until a transaction is held. It fails the test if run ends first.
func (t *Trap) Await(run *Process) {
	test := t.proxy.t
	test.Helper()
	select {
	case <-t.sprung:
	case <-run.ended:
		test.Fatalf("%s ended before a transaction with %q was held", run, t.statement)
	case <-time.After(Patience):
		test.Fatalf("no transaction with %q came", t.statement)
	}
}

// Release removes the trap, and lets what it held go on.
func (t *Trap) Release() { t.open(false) }

// Cut removes the trap, and closes the connections that it held. What was held is lost.
func (t *Trap) Cut() { t.open(true) }

// BlackHole removes the trap, and leaves the connections that it held open and silent for ever.
func (t *Trap) BlackHole() { t.remove() }

func (t *Trap) open(cut bool) {
	if t.remove() {
		t.cut = cut
		close(t.opened)
	}
}

func (t *Trap) remove() (wasSet bool) {
	p := t.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	before := len(p.traps)
	p.traps = slices.DeleteFunc(p.traps, func(other *Trap) bool { return other == t })
	return len(p.traps) < before
}

// trapFor returns the trap that is to hold a transaction at a point, or nil.
func (p *Proxy) trapFor(point Point, statements []string) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, trap := range p.traps {
		if trap.point == point && slices.ContainsFunc(statements, trap.statement.MatchString) {
			if trap.pass--; trap.pass < 0 {
				return trap
			}
		}
	}
	if p.parent != nil {
		return p.parent.trapFor(point, statements)
	}
	return nil
}
