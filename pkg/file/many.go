package file

import (
	"context"
	"errors"
	"fmt"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Content is something to read: an [Input], a [Range], [Ranges] or a [ContentFunc].
type Content interface{ ranges(*step.Env) Ranges }

// Ranges is several ranges, of any inputs, that are read as one.
type Ranges []Range

// ContentFunc is content that is worked out when its reader is opened.
type ContentFunc func(*step.Env) Ranges

func (in Input) ranges(*step.Env) Ranges          { return Ranges{{Input: in}} }
func (r Range) ranges(*step.Env) Ranges           { return Ranges{r} }
func (rs Ranges) ranges(*step.Env) Ranges         { return rs }
func (f ContentFunc) ranges(env *step.Env) Ranges { return f(env) }

// Size is the length in bytes of those ranges whose length is known.
func (rs Ranges) Size() (size int64) {
	for _, r := range rs {
		size += r.Size()
	}
	return size
}

// Whole is all of inputs, one after another, for a step that is not partitioned.
func Whole(inputs ...Input) Ranges {
	all := make(Ranges, len(inputs))
	for i, in := range inputs {
		all[i].Input = in
	}
	return all
}

// SplitMany is like [Split], but lets small inputs share a partition, so that the
// number of partitions follows from the bytes and not from the number of files.
// The parts keep the order of inputs.
func SplitMany(ctx context.Context, env *step.Env, inputs ...Input) ([]Ranges, error) {
	ranges, err := Split(ctx, env, inputs...)
	if err != nil {
		return nil, err
	}
	weight := func(r Range) int64 {
		const opening = 16 << 10 // what a file costs before its first byte is read
		if r.Input.Packing != "" {
			return opening + r.Input.Size
		}
		return opening + r.Size()
	}
	var total, before int64
	for _, r := range ranges {
		total += weight(r)
	}
	wanted := float64(partition.ForBytes(env, total))
	var parts []Ranges
	last := -1
	for _, r := range ranges {
		// A range goes to the share in which its middle lies.
		if share := int(wanted * float64(before+weight(r)/2) / float64(total)); share != last {
			parts, last = append(parts, nil), share
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], r)
		before += weight(r)
	}
	return parts, nil
}

// Position is the checkpoint of a reader of several ranges.
type Position[C any] struct {
	Range int `json:"range,omitempty"` // from 0
	At    C   `json:"at"`              // within that range
}

// Concat reads each range of content in turn, with a reader such as [Lines]. Only
// one is open at a time, and each record keeps its own file as its origin. A range
// that cannot be opened or closed fails the step, and is never a reject.
func Concat[T, C any](content Content, reader func(Range) step.Reader[T, C]) step.Reader[T, Position[C]] {
	return &concat[T, C]{content: content, reader: reader}
}

type concat[T, C any] struct {
	content Content
	ranges  Ranges
	reader  func(Range) step.Reader[T, C]
	env     *step.Env

	index   int
	behind  int64             // the size of the ranges before index
	current step.Reader[T, C] // nil after the last
	located step.Located      // nil if current is not
	origin  step.Origin       // stands in for located's
}

func (c *concat[T, C]) Open(ctx context.Context, env *step.Env, from Position[C]) error {
	c.ranges = c.content.ranges(env)
	c.env, c.index = env, min(from.Range, len(c.ranges))
	c.behind = c.ranges[:c.index].Size()
	return c.open(ctx, from.At)
}

func (c *concat[T, C]) open(ctx context.Context, from C) error {
	if c.index == len(c.ranges) {
		return nil
	}
	next := c.reader(c.ranges[c.index])
	if err := next.Open(ctx, c.env, from); err != nil {
		return c.failed(err)
	}
	c.current, c.origin.Input = next, c.ranges[c.index].Input.Location
	c.located, _ = next.(step.Located)
	return nil
}

// failed takes from the error of a whole range the marks with which the step would go on or end well.
func (c *concat[T, C]) failed(err error) error {
	if step.IsReject(err) || errors.Is(err, step.ErrFilter) || errors.Is(err, step.ErrEnd) {
		return step.Hint(fmt.Errorf("%s: %s", c.ranges[c.index].Input.Location, err.Error()), flow.HintOf(err))
	}
	return err
}

func (c *concat[T, C]) Read(ctx context.Context) (none T, err error) {
	for c.current != nil {
		if item, err := c.current.Read(ctx); err == nil || !errors.Is(err, step.ErrEnd) {
			return item, err
		}
		if err := c.Close(); err != nil {
			return none, c.failed(err)
		}
		c.behind += c.ranges[c.index].Size()
		c.index++
		var start C
		if err := c.open(ctx, start); err != nil {
			return none, err
		}
	}
	return none, step.ErrEnd
}

func (c *concat[T, C]) Checkpoint() Position[C] {
	if c.current == nil {
		return Position[C]{Range: c.index}
	}
	return Position[C]{c.index, c.current.Checkpoint()}
}

func (c *concat[T, C]) Origin() *step.Origin {
	if c.located != nil {
		return c.located.Origin()
	}
	return &c.origin
}

func (c *concat[T, C]) Progress() int64 {
	if c.located == nil {
		return c.behind
	}
	return c.behind + min(c.located.Progress(), c.ranges[c.index].Size())
}

func (c *concat[T, C]) Close() error {
	current := c.current
	if c.current, c.located = nil, nil; current == nil {
		return nil
	}
	return current.Close()
}
