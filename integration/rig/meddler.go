package rig

import (
	"bufio"
	"context"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Meddler passes NATS connections on, and can tamper with the requests and reports in them.
type Meddler struct {
	url string

	mu     sync.Mutex
	queued []func(Message)
}

// A Message is a request or a report on its way to or from the server.
type Message struct {
	// Payload may be changed in place.
	Payload []byte
	// Send passes the message on. It may be called at any time, and any number of times.
	Send func()
}

// Meddled returns the site with a new meddler between it and its NATS.
func (s Site) Meddled() (Site, *Meddler) {
	s.t.Helper()
	s.meddler = &Meddler{}
	s.meddler.url = "nats://" + s.NATS.Token + "@" + listen(s.t, s.NATS.address, s.meddler.serve)
	return s, s.meddler
}

// Intercept hands the next message that nobody has asked for to tamper, in place of sending it.
func (m *Meddler) Intercept(tamper func(Message)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queued = append(m.queued, tamper)
}

// SendAfter sends the message late, while those behind it go on.
func (m Message) SendAfter(delay time.Duration) { time.AfterFunc(delay, m.Send) }

func (m *Meddler) next() (tamper func(Message)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.queued) == 0 {
		return func(message Message) { message.Send() }
	}
	tamper, m.queued = m.queued[0], m.queued[1:]
	return tamper
}

func (m *Meddler) serve(ctx context.Context, hangUp func(), client, server net.Conn) {
	go func() { m.relay(server, client); hangUp() }()
	go func() { m.relay(client, server); hangUp() }()
	<-ctx.Done()
}

// relay copies frames until from ends. A frame is a line and, for a message, as many bytes as its last word says.
func (m *Meddler) relay(from, to net.Conn) {
	for in := bufio.NewReader(from); ; {
		line, err := in.ReadString('\n')
		if err != nil {
			return
		}
		frame, words := []byte(line), strings.Fields(line)
		send := func() { _, _ = to.Write(frame) } // the other direction notices a closed connection
		if len(words) < 3 || !slices.Contains([]string{"PUB", "HPUB", "MSG", "HMSG"}, words[0]) {
			send()
			continue
		}
		size, _ := strconv.Atoi(words[len(words)-1])
		frame = append(frame, make([]byte, size+len("\r\n"))...)
		if _, err := io.ReadFull(in, frame[len(line):]); err != nil {
			return
		}
		if hasHeaders := words[0][0] == 'H'; hasHeaders || !strings.HasPrefix(words[1], "windrow.") {
			send()
			continue
		}
		m.next()(Message{Payload: frame[len(line):][:size], Send: send})
	}
}
