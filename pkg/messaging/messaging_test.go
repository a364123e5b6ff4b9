package messaging

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/windrow-batch/windrow/internal/embedded"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBus(t *testing.T) *Bus {
	t.Parallel()
	server, err := embedded.StartNATS()
	check(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	bus, err := Connect(t.Context(), server.URL, "test", slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(bus.Close)
	return bus
}

// receive answers requests with takes, in turn, and returns their partitions.
func receive(t *testing.T, bus *Bus, job string, takes ...bool) (partitions []int64) {
	t.Helper()
	for len(partitions) < len(takes) {
		check(t, bus.Receive(t.Context(), job, func(r Request) bool {
			partitions = append(partitions, r.Partition)
			return takes[len(partitions)-1]
		}))
	}
	return partitions
}

func TestWorkerGetsItsOwnJobAndWhatAnotherGaveBack(t *testing.T) {
	bus := newBus(t)
	check(t, bus.Dispatch(t.Context(), "other", 1, []int64{9}))
	check(t, bus.Dispatch(t.Context(), "mine", 2, []int64{5}))
	if got := receive(t, bus, "mine", false, true); !slices.Equal(got, []int64{5, 5}) {
		t.Errorf("received %v", got)
	}
	if drained, err := bus.Drained(t.Context(), "other"); drained || err != nil {
		t.Errorf("Drained = %v, %v", drained, err)
	}
}

func TestWithdrawLeavesOtherExecutions(t *testing.T) {
	bus := newBus(t)
	check(t, bus.Dispatch(t.Context(), "job", 1, []int64{1, 2}))
	check(t, bus.Dispatch(t.Context(), "job", 2, []int64{3}))
	check(t, bus.Withdraw(t.Context(), "job", 1))
	if got := receive(t, bus, "job", true); got[0] != 3 {
		t.Errorf("received %v", got)
	}
}

func TestQueueIsMadeAgainAfterItIsDeleted(t *testing.T) {
	bus := newBus(t)
	check(t, bus.Dispatch(t.Context(), "job", 1, []int64{1}))
	check(t, bus.js.DeleteStream(t.Context(), bus.stream()))
	if bus.Dispatch(t.Context(), "job", 1, []int64{2}) == nil {
		t.Fatal("publishing to no stream succeeded")
	}
	check(t, bus.Dispatch(t.Context(), "job", 1, []int64{3}))
	if got := receive(t, bus, "job", true); got[0] != 3 {
		t.Errorf("received %v", got)
	}
}

func TestGarbledRequestIsDropped(t *testing.T) {
	bus := newBus(t)
	for _, garbage := range []string{"", "\xdd\xff\xff\xff\xff", "\x81\xa1v\x02", strings.Repeat("\x91", 8000)} {
		_, err := bus.js.Publish(t.Context(), bus.requestSubject("job", "1"), []byte(garbage))
		check(t, err)
	}
	check(t, bus.Dispatch(t.Context(), "job", 1, []int64{7}))
	if got := receive(t, bus, "job", true); got[0] != 7 {
		t.Errorf("received %v", got)
	}
}

func TestRedactHidesEverySecret(t *testing.T) {
	t.Parallel()
	if got := Redact("nats://user:p@ss@one:4222,tls://to,ken@two:4222,three"); got != "two:4222,three" {
		t.Errorf("Redact = %q", got)
	}
}

func FuzzDecode(f *testing.F) {
	seed, err := msgpack.Marshal(Report{Version: version, Execution: 1, Partition: 2, Worker: "w", Declined: "why"})
	check(f, err)
	f.Add(seed)
	f.Add([]byte("\xdf\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		report, err := decode[Report](data)
		if err != nil {
			return
		}
		encoded, err := msgpack.Marshal(report)
		check(t, err)
		if again, err := decode[Report](encoded); len(encoded) <= maxMessageBytes && (err != nil || again != report) {
			t.Errorf("%+v came back as %+v (%v)", report, again, err)
		}
	})
}
