package rig

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Proxy passes unencrypted Postgres connections on, and follows their
// transactions closely enough to stop them at a [Point].
type Proxy struct {
	// Address is where it listens, on loopback.
	Address string

	t      testing.TB
	target string
	parent *Proxy // nil unless it is a door

	willing context.Context // ends with Refuse
	refuse  context.CancelFunc

	mu     sync.Mutex
	traps  []*Trap
	tokens map[string]bool
}

// NewProxy starts a proxy for the server at target, which lasts until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	return (&Proxy{t: t, target: target}).open()
}

// Door starts another proxy, to which p's traps apply as well as its own. With one
// for each process, a trap can tell whom it has caught.
func (p *Proxy) Door() *Proxy {
	p.t.Helper()
	return (&Proxy{t: p.t, target: p.target, parent: p}).open()
}

func (p *Proxy) open() *Proxy {
	p.tokens = map[string]bool{}
	p.willing, p.refuse = context.WithCancel(p.t.Context())
	p.Address = listen(p.t, p.target, p.serve)
	return p
}

// Refuse closes every connection, and from now on each new one.
func (p *Proxy) Refuse() { p.refuse() }

// Tokens returns those of the leases under which transactions have begun through p.
func (p *Proxy) Tokens() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.tokens))
}

var underToken = regexp.MustCompile(`SET LOCAL application_name = '[^']*:([A-Z2-7]+)'`)

// tokenIn returns the token of the lease under which a statement begins a transaction, or "".
func tokenIn(sql string) string {
	if match := underToken.FindStringSubmatch(sql); match != nil {
		return match[1]
	}
	return ""
}

func (p *Proxy) noteToken(sql string) {
	if token := tokenIn(sql); token != "" {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.tokens[token] = true
	}
}

// listen accepts connections on loopback until the test ends, and pairs each with one to target.
// Both are closed when serve returns or calls hangUp.
func listen(t testing.TB, target string, serve func(ctx context.Context, hangUp func(), client, server net.Conn)) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer client.Close()
				server, err := net.Dial("tcp", target)
				if err != nil {
					return
				}
				ctx, hangUp := context.WithCancel(t.Context())
				defer hangUp()
				context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })
				serve(ctx, hangUp, client, server)
			})
		}
	})
	t.Cleanup(func() {
		Must(t, listener.Close())
		running.Wait()
	})
	return listener.Addr().String()
}

// A session is one connection through the proxy.
type session struct {
	proxy    *Proxy
	prepared map[string]string // SQL by statement name
	copying  bool              // the current COPY has sent rows

	mu         sync.Mutex
	statements []string // those of the current transaction
}

func (p *Proxy) serve(ctx context.Context, hangUp func(), client, server net.Conn) {
	if p.willing.Err() != nil {
		return
	}
	defer context.AfterFunc(p.willing, hangUp)()
	// The first message has no type, only a length.
	startup, err := readMessage(client, 0)
	if err == nil {
		_, err = server.Write(startup)
	}
	if err != nil {
		return
	}
	s := &session{proxy: p, prepared: map[string]string{}}
	port := server.LocalAddr().(*net.TCPAddr).Port //nolint:errcheck // it was dialled as one
	connection := Held{Door: p, Port: port, HangUp: hangUp, open: ctx, client: newOutlet(client)}
	var replies sync.WaitGroup
	replies.Go(func() {
		_ = connection.relay(server, connection.client, s.fromServer) // it ends when either side hangs up
		hangUp()
	})
	if err := connection.relay(client, newOutlet(server), s.fromClient); errors.Is(err, errCut) {
		hangUp()
	} else {
		_ = server.(*net.TCPConn).CloseWrite() //nolint:errcheck // it was dialled as one
	}
	replies.Wait()
}

var errCut = errors.New("cut by a trap")

// An outlet is one end of a connection, to which several goroutines may send whole messages.
type outlet struct {
	mu  sync.Mutex
	out *bufio.Writer
}

func newOutlet(to io.Writer) *outlet { return &outlet{out: bufio.NewWriterSize(to, 64<<10)} }

func (o *outlet) send(message []byte, flush bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, err := o.out.Write(message)
	if err == nil && flush {
		err = o.out.Flush()
	}
	return err
}

// relay copies messages. inspect may name a trap, and how much of the message goes before it.
func (h Held) relay(from io.Reader, to *outlet, inspect func(message []byte) (*Trap, int)) error {
	for in := bufio.NewReaderSize(from, 64<<10); ; {
		message, err := readMessage(in, 1)
		if err != nil {
			return errors.Join(err, to.send(nil, true))
		}
		if trap, before := inspect(message); trap != nil {
			if err := to.send(message[:before], true); err != nil {
				return err
			}
			if message = message[before:]; !trap.detain(h) {
				return errCut
			}
		}
		if err := to.send(message, in.Buffered() == 0); err != nil {
			return err
		}
	}
}

// readMessage reads a message whose length, which counts itself, comes after typeBytes.
func readMessage(in io.Reader, typeBytes int) ([]byte, error) {
	header := make([]byte, typeBytes+4)
	if _, err := io.ReadFull(in, header); err != nil {
		return nil, err
	}
	message := make([]byte, typeBytes+int(max(binary.BigEndian.Uint32(header[typeBytes:]), 4)))
	_, err := io.ReadFull(in, message[copy(message, header):])
	return message, err
}

const headerBytes = 5

var commitStatement = regexp.MustCompile(`(?i)(^|;)\s*commit\b`)

func (s *session) fromClient(message []byte) (*Trap, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	field := func(i int) string { return strings.SplitN(string(message[headerBytes:]), "\x00", i+2)[i] }
	var sql string
	switch message[0] {
	case 'Q': // Query
		sql = field(0)
	case 'P': // Parse
		s.prepared[field(0)] = field(1)
	case 'B': // Bind
		sql = s.prepared[field(1)]
	case 'd': // CopyData
		if !s.copying {
			s.copying = true
			return s.proxy.trapFor(MidCopy, s.statements), max(len(message)/2, headerBytes)
		}
	}
	if sql == "" {
		return nil, 0
	}
	s.proxy.noteToken(sql)
	s.statements, s.copying = append(s.statements, sql), false
	if commitStatement.MatchString(sql) {
		return s.proxy.trapFor(BeforeCommit, s.statements), 0
	}
	return s.proxy.trapFor(BeforeStatement, s.statements), 0
}

func (s *session) fromServer(message []byte) (*Trap, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch kind, body := message[0], message[headerBytes:]; {
	case kind == 'C' && string(body) == "COMMIT\x00": // CommandComplete
		return s.proxy.trapFor(AfterCommit, s.statements), 0
	case kind == 'Z' && string(body) == "I": // ReadyForQuery, outside a transaction
		s.statements = nil
	}
	return nil, 0
}
