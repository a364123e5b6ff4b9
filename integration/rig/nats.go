package rig

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const serveNATS = "__serve-nats"

// NATS is a JetStream server in a process of its own: the test's binary, run again.
type NATS struct {
	*Process
	// URL contains Token, and stays the same across restarts.
	URL, Token string
	// Store is the folder in which the server keeps its streams.
	Store string

	address string
}

// StartNATS starts a server on a loopback port that stays its own while it is down.
func StartNATS(t testing.TB) *NATS {
	t.Helper()
	n := &NATS{Token: rand.Text(), Store: t.TempDir(), address: Refusing(t)}
	n.URL = "nats://" + n.Token + "@" + n.address
	n.Start(t)
	return n
}

// Start starts a server that has ended, on the same port and store.
func (n *NATS) Start(t testing.TB) {
	t.Helper()
	self, err := os.Executable()
	Must(t, err)
	cmd := exec.Command(self, serveNATS, n.address, n.Store)
	cmd.Env = []string{"TOKEN=" + n.Token}
	n.Process = start(t, cmd, nil)
	if n.FirstLine() != n.address {
		t.Fatal("the NATS server did not start")
	}
}

// Queued returns how many messages each stream holds.
func (n *NATS) Queued(t testing.TB) map[string]uint64 {
	t.Helper()
	conn, err := nats.Connect(n.URL, nats.Timeout(Patience))
	Must(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(Patience))
	Must(t, err)
	queued, streams := map[string]uint64{}, js.ListStreams(t.Context())
	for stream := range streams.Info() {
		queued[stream.Config.Name] = stream.State.Msgs
	}
	Must(t, streams.Err())
	return queued
}

// dispatchNATS never returns in a process that was started to be the server.
func dispatchNATS() {
	if len(os.Args) != 4 || os.Args[1] != serveNATS {
		return
	}
	fmt.Fprintln(os.Stderr, runNATS(os.Args[2], os.Args[3]))
	os.Exit(1)
}

func runNATS(address, store string) error {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	srv, err := server.NewServer(&server.Options{
		Host: at.Addr().String(), Port: int(at.Port()), Authorization: os.Getenv("TOKEN"), JetStream: true, StoreDir: store, NoSigs: true,
		AuthTimeout: Patience.Seconds(),
	})
	if err != nil {
		return err
	}
	if srv.Start(); srv.Addr() == nil {
		return fmt.Errorf("cannot listen at %s", at)
	}
	fmt.Println(srv.Addr())
	select {}
}
