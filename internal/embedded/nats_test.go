package embedded

import (
	"errors"
	"net/url"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func TestNATSServesJetStreamOnlyWithItsToken(t *testing.T) {
	t.Parallel()
	n, err := startNATS(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, n.Close()) })
	conn, err := nats.Connect(n.URL, nats.Timeout(time.Minute))
	check(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	check(t, err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "work", Storage: jetstream.FileStorage})
	check(t, err)
	_, err = js.Publish(t.Context(), "work", []byte("hello"))
	check(t, err)
	if message, err := stream.GetMsg(t.Context(), 1); err != nil || string(message.Data) != "hello" {
		t.Errorf("GetMsg = %v, %v", message, err)
	}

	u, err := url.Parse(n.URL)
	check(t, err)
	if u.Hostname() != "127.0.0.1" {
		t.Fatalf("listening on %s", u.Host)
	}
	if _, err := nats.Connect("nats://"+u.Host, nats.Timeout(time.Minute)); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("connecting without the token: %v", err)
	}
}

func TestSimultaneousStartsKeepTheirOwnStores(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	servers := make([]*NATS, 16)
	errs := make([]error, len(servers))
	var starts sync.WaitGroup
	for i := range servers {
		starts.Go(func() { servers[i], errs[i] = startNATS(dir) })
	}
	starts.Wait()
	check(t, errors.Join(errs...))
	for i, n := range servers {
		check(t, n.Close())
		if stores, err := os.ReadDir(dir); err != nil || len(stores) != len(servers)-i-1 {
			t.Fatalf("%d stores after closing %d of %d servers: %v", len(stores), i+1, len(servers), err)
		}
	}
}

func BenchmarkNATSStartAndClose(b *testing.B) {
	for b.Loop() {
		n, err := StartNATS()
		if err == nil {
			err = n.Close()
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
