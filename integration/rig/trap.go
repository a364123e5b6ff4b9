package rig

import (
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
)

// A Trap holds the transactions that reach a point. The other connections, such as
// those that renew leases, go on, so a run waits there for as long as a test likes.
type Trap struct {
	proxy     *Proxy
	point     Point
	statement *regexp.Regexp
	pass      int // guarded by proxy.mu

	spring func()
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
	trap.spring = sync.OnceFunc(func() { close(trap.sprung) })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, trap)
	return trap
}

// Sprung is closed once a transaction is held.
func (t *Trap) Sprung() <-chan struct{} { return t.sprung }

// Await waits until a transaction is held. It fails the test if run ends first.
func (t *Trap) Await(run *Process) {
	test := t.proxy.t
	test.Helper()
	select {
	case <-t.sprung:
	case <-run.ended:
		test.Fatalf("%s ended before a transaction with %q was held", run, t.statement)
	case <-time.After(patience):
		test.Fatalf("no transaction with %q came", t.statement)
	}
}

// Release removes the trap, and lets what it held go on.
func (t *Trap) Release() { t.open(false) }

// Cut removes the trap, and closes the connections that it held. What was held is lost.
func (t *Trap) Cut() { t.open(true) }

func (t *Trap) open(cut bool) {
	p := t.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.traps, t); i >= 0 {
		p.traps, t.cut = slices.Delete(p.traps, i, i+1), cut
		close(t.opened)
	}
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
	return nil
}
