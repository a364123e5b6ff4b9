package step

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

// chunk is the records between two checkpoints. It owns their memory, so that
// the next chunk can fill while this one commits.
type chunk[O any] struct {
	ctx    context.Context // carries memory to Keep
	memory memory

	first    int64 // the number of its first record in the partition, from 0
	counts   flow.Counts
	items    []O
	records  []record // one for each item
	rejects  []flow.Reject
	rawBytes int

	checkpoint  flow.JSON // the reader's
	progress    int64
	processTime time.Duration
	fillTime    time.Duration
	last        bool  // the input ended
	stopped     bool  // a stop was requested
	err         error // the chunk cannot commit
	afterErr    error // it committed, and then the hook failed
}

// record is the place that an item came from.
type record struct {
	number int64 // in the partition, from 0
	origin Origin
}

func newChunk[O any](ctx context.Context, run *partitionRun) *chunk[O] {
	c := &chunk[O]{}
	c.memory.shared = run.opts.Concurrency > 1
	_, c.memory.retained = run.task.Ledger.(witness)
	c.ctx = context.WithValue(ctx, memoryKey{}, &c.memory)
	return c
}

func (c *chunk[O]) reset(first int64) {
	c.memory.release()
	clear(c.items)
	clear(c.records)
	c.items, c.records, c.rejects = c.items[:0], c.records[:0], nil
	c.first, c.counts, c.rawBytes = first, flow.Counts{}, 0
}

// grow makes room for more items, up to limit, in far fewer steps than append would.
func (c *chunk[O]) grow(limit int) {
	more := min(7*len(c.items)+64, limit-len(c.items))
	c.items, c.records = slices.Grow(c.items, more), slices.Grow(c.records, more)
}

func (c *chunk[O]) size() int { return max(c.memory.size(), c.rawBytes) }

func (c *chunk[O]) reject(origin Origin, phase string, reason error) {
	c.counts.Rejected++
	c.rejects = append(c.rejects, flow.Reject{Origin: flow.Origin(origin), Phase: phase, Err: reason})
}

// withRaw stands in for the raw bytes of a reader that reports none.
func withRaw[T any](origin Origin, item T) Origin {
	if origin.Raw == nil {
		origin.Raw, _ = json.Marshal(item) //nolint:errchkjson // an item that has no JSON form is stored without one
	}
	return origin
}
