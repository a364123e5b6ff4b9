package step_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// forgetful is a ledger that stores nothing, which leaves the loop's own cost.
// Unlike steptest's, it lets the loop recycle the memory of its chunks.
type forgetful struct {
	flow.Ledger
	flow.Entry
}

func (f *forgetful) Begin(context.Context) (flow.Entry, error)         { return f, nil }
func (*forgetful) Tx() pgx.Tx                                          { return nil }
func (*forgetful) Commit(context.Context, flow.Progress) (bool, error) { return false, nil }
func (*forgetful) Abort(_ context.Context, cause error) error          { return cause }

// pump passes items through chunk memory, filters some, and checks the others.
func pump(tb testing.TB, items int, opts step.Options) {
	type item struct {
		number uint64
		kept   []byte
	}
	read := func(ctx context.Context, done uint64) (item, uint64, error) {
		if done == uint64(items) {
			return item{}, done, step.ErrEnd
		}
		return item{done, binary.BigEndian.AppendUint64(step.Buffer(ctx, 64), done)}, done + 1, nil
	}
	process := func(ctx context.Context, in item) (item, error) {
		if in.number%10 == 0 {
			return in, step.ErrFilter
		}
		return item{in.number, step.Keep(ctx, in.kept)}, nil
	}
	write := func(_ context.Context, _ pgx.Tx, chunk []item) error {
		for _, out := range chunk {
			if binary.BigEndian.Uint64(out.kept) != out.number {
				return fmt.Errorf("the memory of item %d was reused before its commit", out.number)
			}
		}
		return nil
	}
	s := step.Chunk("pump", func(step.None) step.Pipeline {
		return step.Pipe(step.ReaderFunc(read), process, step.WriterFunc(write))
	})
	task := &flow.Task{Env: (*flow.Env)(steptest.Env(tb)), Ledger: &forgetful{}, Options: opts, Stop: tb.Context()}
	if err := s.Node.Run(tb.Context(), task); err != nil {
		tb.Fatal(err)
	}
}

func TestKeptMemoryLastsUntilItsChunkCommits(t *testing.T) {
	t.Parallel()
	pump(t, 20_000, step.Options{ChunkItems: 7})
	pump(t, 20_000, step.Options{ChunkItems: 7, Concurrency: 4})
}

// AllocsPerRun cannot share the process with parallel tests.
func TestLoopAllocatesNothingPerItem(t *testing.T) {
	const items = 200_000
	if allocs := testing.AllocsPerRun(1, func() { pump(t, items, step.Options{}) }); allocs > items/200 {
		t.Errorf("%v allocations for %d items", allocs, items)
	}
}

// BenchmarkChunkLoop's operation is one item.
func BenchmarkChunkLoop(b *testing.B) {
	b.ReportAllocs()
	pump(b, b.N, step.Options{})
}
