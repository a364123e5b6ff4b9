package step

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

// chunk is the records between two checkpoints. It owns their memory, so that
// the next chunk can fill while this one commits.
type chunk[O any] struct {
	ctx    context.Context // carries memory to Keep
	memory memory

	first  int64 // the number of its first record in the partition, from 0
	counts flow.Counts
	lists[O]
	inputs   []Origin // the Input and Unit of the records, each time that they change
	rejects  []flow.Reject
	rawBytes int
	bundled  bool // an item stands for several records, so none can be traced to its own

	checkpoint  flow.JSON // the reader's
	progress    int64
	processTime time.Duration
	fillTime    time.Duration
	last        bool  // the input ended
	stopped     bool  // a stop was requested
	err         error // the chunk cannot commit
	afterErr    error // it committed, and then the hook failed
}

// lists outlive a partition, so that the next need not grow its own.
type lists[O any] struct {
	items   []O
	records []record // one for each item, unless the chunk is bundled
}

var spareLists sync.Pool // of any type of item

// record is the place that an item came from, in few bytes, as there are many.
type record struct {
	raw      []byte
	position int64
	index    int32 // among the chunk's records
	input    int32 // the index in the chunk's inputs
}

// add appends an item, made from the record with this number.
func (c *chunk[O]) add(item *O, number int64, origin *Origin) {
	last := len(c.inputs) - 1
	if last < 0 || c.inputs[last].Input != origin.Input || c.inputs[last].Unit != origin.Unit {
		c.inputs, last = append(c.inputs, Origin{Input: origin.Input, Unit: origin.Unit}), last+1
	}
	c.items, c.records = append(c.items, *item), append(c.records, record{})
	r := &c.records[len(c.records)-1]
	r.raw, r.position, r.index, r.input = origin.Raw, origin.Position, int32(number-c.first), int32(last)
}

// number is that of the record of item i in the partition, from 0.
func (c *chunk[O]) number(i int) int64 { return c.first + int64(c.records[i].index) }

func (c *chunk[O]) origin(i int) Origin {
	r := &c.records[i]
	origin := c.inputs[r.input]
	origin.Position, origin.Raw = r.position, r.raw
	return withRaw(origin, c.items[i])
}

func newChunk[O any](ctx context.Context, run *partitionRun) *chunk[O] {
	c := &chunk[O]{}
	c.memory.shared = run.opts.Concurrency > 1
	_, c.memory.retained = run.task.Ledger.(witness)
	c.memory.Context, c.ctx = ctx, &c.memory
	if spare, ok := spareLists.Get().(*lists[O]); ok {
		c.lists = *spare
	}
	return c
}

// close gives up c's memory.
func (c *chunk[O]) close() {
	c.reset(0)
	spareLists.Put(new(c.lists))
	c.lists = lists[O]{}
}

func (c *chunk[O]) reset(first int64) {
	c.memory.release()
	clear(c.items)
	clear(c.records)
	c.items, c.records, c.inputs, c.rejects = c.items[:0], c.records[:0], c.inputs[:0], nil
	c.first, c.counts, c.rawBytes, c.bundled = first, flow.Counts{}, 0, false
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
