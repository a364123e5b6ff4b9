package windrow_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestRestartWritesOnlyWhatIsMissing(t *testing.T) {
	t.Parallel()
	db, tr := numbersDatabase(t), failing(map[string]int{"4": 1})
	// One at a time, so that the first partition is complete when the second fails.
	j := job.New("j", partition.AtMost(1, partition.Each(spansOf(8), numbers(func(_ context.Context, n int64) error { return tr.visit(fmt.Sprint(n)) }))))
	first := run(t, db, j, none{}, windrow.Failed, windrow.Partitions(2), windrow.ChunkSize(1))
	tr.expect(t, "0", "1", "2", "3", "4")
	second := run(t, db, j, none{}, windrow.Completed)
	tr.expect(t, "4", "5", "6", "7")
	expectNumbers(t, db, 8)

	kept, err := windrowtest.Client(t, db, j).Status(t.Context(), first.ID)
	if got := [2]int64{kept.Step("numbers").Written, second.Step("numbers").Written}; err != nil || got != [2]int64{4, 8} {
		t.Errorf("the runs report %v written (%v), want 4 and 8", got, err)
	}
}

func TestRestartKeepsThePlanWhateverTheGrid(t *testing.T) {
	t.Parallel()
	db, tr, held := windrowtest.Database(t), failing(map[string]int{"0": 1, "1": 1}), newGate()
	j := job.New("j", partition.Each(spansOf(6), step.Task("a", func(ctx context.Context, env *step.Env, _ partition.Span) error {
		return errors.Join(held.pass(ctx), tr.visit(fmt.Sprint(env.Partition)))
	})))
	first := start(t, windrowtest.Client(t, db, j), j, none{}, windrow.Partitions(2))
	<-held.entered
	<-held.entered
	close(held.open)
	wait(t, first, windrow.Failed)
	tr.expectInAnyOrder(t, "0", "1")
	if got := run(t, db, j, none{}, windrow.Completed, windrow.Partitions(3)).Step("a").Partitions; got != 2 {
		t.Errorf("%d partitions, want 2", got)
	}
	tr.expectInAnyOrder(t, "0", "1")
}

func TestStepSumsItsPartitions(t *testing.T) {
	t.Parallel()
	db := numbersDatabase(t)
	plan := func(context.Context, *step.Env, none) ([]partition.Span, error) {
		return []partition.Span{{End: 7}, {Start: 7, End: 24}}, nil
	}
	j := job.New("j", partition.Each(plan, numbers(func(context.Context, int64) error { return nil })))
	if got := run(t, db, j, none{}, windrow.Completed, windrow.ChunkSize(5)).Step("numbers"); got.Written != 24 || got.Commits != 2+4 {
		t.Errorf("step = %+v, want 24 written in 6 commits", got)
	}
}

func TestEmptyPlanCompletes(t *testing.T) {
	t.Parallel()
	j := job.New("j", partition.Each(spansOf(0), numbers(nil)))
	expectSteps(t, run(t, windrowtest.Database(t), j, none{}, windrow.Completed), "numbers:COMPLETED")
}

func TestAtMostCapsPartitionsAcrossWorkers(t *testing.T) {
	t.Parallel()
	var now, most atomic.Int64
	held := newGate()
	j := job.New("j", partition.AtMost(2, partition.Each(spansOf(12), step.Task("a", func(ctx context.Context, _ *step.Env, _ partition.Span) error {
		if n := now.Add(1); n > 2 {
			most.Store(n)
		}
		defer now.Add(-1)
		return held.pass(ctx)
	}))))
	client := windrowtest.Client(t, windrowtest.Database(t), j)
	go func() { _ = client.Work(t.Context()) }() // a second worker, which ends with the test
	running := start(t, client, j, none{}, windrow.Partitions(12))
	<-held.entered
	for range 11 {
		<-held.entered // so two do run at once
		held.open <- none{}
	}
	close(held.open)
	wait(t, running, windrow.Completed)
	if most.Load() != 0 {
		t.Errorf("%d ran at once", most.Load())
	}
}

func TestRejectLimitCoversAllPartitionsAndExecutions(t *testing.T) {
	t.Parallel()
	db := numbersDatabase(t)
	j := job.New("j", partition.Each(spansOf(30), numbers(func(_ context.Context, n int64) error {
		if n%10 == 5 {
			return step.Reject(errors.New("a five"))
		}
		return nil
	})))
	for range 2 {
		report := run(t, db, j, none{}, windrow.Failed, windrow.Partitions(3), windrow.MaxRejects(2))
		if got := report.Step("numbers").Rejected; got != 2 || !strings.Contains(report.Error, "record 6: a five") {
			t.Errorf("%d rejected and error %q", got, report.Error)
		}
	}
	want := step.Counts{Read: 30, Written: 27, Rejected: 3}
	if got := run(t, db, j, none{}, windrow.Completed, windrow.MaxRejects(3)).Step("numbers").Counts; got != want {
		t.Errorf("counts = %+v, want %+v", got, want)
	}
	if stored := windrowtest.Column[string](t, db, `SELECT reason FROM windrow.windrow_reject`); len(stored) != 3 {
		t.Errorf("stored the rejects %q", stored)
	}
}

func TestReleasedPartitionGoesBeforeThoseNotBegun(t *testing.T) {
	t.Parallel()
	db, begun, finish := windrowtest.Database(t), make(chan int, 100), make(chan none)
	j := job.New("j", partition.Each(spansOf(20), step.Task("a", func(ctx context.Context, env *step.Env, _ partition.Span) error {
		begun <- env.Partition
		select {
		case <-finish:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})))
	natsURL, connect := distributed(t, db, j)
	client := connect()
	go func() { _ = client.Work(t.Context()) }() // it ends with the test
	running := start(t, client, j, none{}, windrow.Partitions(20))
	for range 4 {
		<-begun
	}
	second, dismiss := context.WithCancel(t.Context())
	left := make(chan error)
	go func() { left <- client.Work(second) }()
	for range 4 {
		<-begun
	}
	dismiss()
	if err := <-left; err != nil {
		t.Fatal(err)
	}
	awaitQueued(t, natsURL, 20-4)
	finish <- none{}
	if next := <-begun; next >= 8 {
		t.Errorf("partition %d went before the released ones", next)
	}
	close(finish)
	wait(t, running, windrow.Completed)
}

// awaitQueued waits until a NATS server holds just so many requests.
func awaitQueued(t *testing.T, natsURL string, requests uint64) {
	t.Helper()
	conn, err := nats.Connect(natsURL, nats.Timeout(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	eventually(t, "the requests are queued", func() bool {
		var queued uint64
		for stream := range js.ListStreams(t.Context()).Info() {
			queued += stream.State.Msgs
		}
		return queued == requests
	})
}
