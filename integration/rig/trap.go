package rig

import (
	"context"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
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
	// Ending is the one that records how a run has ended.
	Ending = `windrow_execution SET status = \$\d.*ended_at`
)

// A Trap holds the transactions that reach a point. The other connections, such as
// those that renew leases, go on, and the held ones show signs of life, so a run
// waits there for as long as a test likes.
type Trap struct {
	proxy     *Proxy
	point     Point
	statement *regexp.Regexp
	pass      int
	byOwner   bool

	// These are guarded by proxy.mu.
	passed map[string]int // by the owner's token, or all under ""
	shut   bool
	held   []Held

	once   sync.Once
	sprung chan struct{}
	opened chan struct{}
	cut    bool // settled before opened is closed
	silent atomic.Bool
}

// Hold sets a trap for transactions that have run a statement matching a pattern.
// Each owner of a lease gets pass of them by. Once one owner comes with more, the trap
// holds everybody's until it is opened. So whichever partition runs ahead, the first
// that is held has committed pass chunks, and none with more chunks than that can end.
func (p *Proxy) Hold(point Point, pattern string, pass int) *Trap {
	return p.set(&Trap{point: point, statement: regexp.MustCompile(pattern), pass: pass, byOwner: true})
}

// HoldAfterTotal is like [Proxy.Hold], but lets pass transactions by in all. It suits
// partitions of any size, and promises nothing about the one that it catches.
func (p *Proxy) HoldAfterTotal(point Point, pattern string, pass int) *Trap {
	return p.set(&Trap{point: point, statement: regexp.MustCompile(pattern), pass: pass})
}

func (p *Proxy) set(trap *Trap) *Trap {
	trap.proxy, trap.passed, trap.sprung, trap.opened = p, map[string]int{}, make(chan struct{}), make(chan struct{})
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

	open   context.Context
	client *outlet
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
func (t *Trap) BlackHole() {
	t.silent.Store(true)
	t.remove()
}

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
		if trap.point == point && slices.ContainsFunc(statements, trap.statement.MatchString) && trap.catches(statements) {
			return trap
		}
	}
	if p.parent != nil {
		return p.parent.trapFor(point, statements)
	}
	return nil
}

// catches counts a transaction that has come to the trap, and reports whether it is to be held.
func (t *Trap) catches(statements []string) bool {
	owner := ""
	if t.byOwner {
		owner = tokenIn(statements[0])
	}
	t.passed[owner]++
	t.shut = t.shut || t.passed[owner] > t.pass
	return t.shut
}

// detain keeps a connection waiting, and reports whether it may then go on.
func (t *Trap) detain(connection Held) bool {
	t.spring(connection)
	for pulse := time.Tick(200 * time.Millisecond); ; {
		select {
		case <-t.opened:
			return !t.cut
		case <-connection.open.Done():
			return false
		case <-pulse:
			if !t.silent.Load() {
				_ = connection.client.send(signOfLife, true) // the relay notices a client that has gone
			}
		}
	}
}

// signOfLife is a ParameterStatus, which a server may send at any time. Without it, the
// engine would take a held connection for a dead one after a few seconds, and claim again.
var signOfLife = []byte("S\x00\x00\x00\x0drig\x00held\x00")
