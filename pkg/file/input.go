// Package file reads and writes files in steps.
package file

import (
	"context"
	"io"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Input is one version of a file. As a job's parameter it needs only a Location:
// the engine fills in the rest, and identifies the run by the file's content.
// Workers must see the file at the same location.
type Input struct {
	Location string `json:"location"`
	Size     int64  `json:"size,omitempty"`    // in bytes, as stored
	Version  string `json:"version,omitempty"` // changes whenever the file is written to
	Digest   string `json:"digest,omitempty"`  // of samples of the content
	Packing  string `json:"packing,omitempty"` // zip, gzip, zstd, or empty
}

// Open reads in, unpacked, from offset. It fails if the file has changed.
func Open(ctx context.Context, env *step.Env, in Input, offset int64) (io.ReadCloser, error) {
	if in.Version == "" {
		var err error
		if in, err = describe(ctx, env, in); err != nil {
			return nil, err
		}
	}
	return env.Engine.Source.Open(ctx, env.Engine.Current(flow.Input(in)), offset)
}

func describe(ctx context.Context, env *step.Env, in Input) (Input, error) {
	described, err := env.Engine.Source.Describe(ctx, in.Location)
	return Input(described), err
}

// Range is the records of an input that begin from byte Start up to, but not
// including, byte End. An End of 0 means the end of the input.
type Range struct {
	Input Input `json:"input"`
	Start int64 `json:"start,omitempty"`
	End   int64 `json:"end,omitempty"`
}

// Size is the length of r in bytes, or 0 if that is not known before unpacking.
func (r Range) Size() int64 {
	switch {
	case r.End > 0:
		return r.End - r.Start
	case r.Input.Packing != "":
		return 0
	}
	return r.Input.Size - r.Start
}

// Split cuts inputs into ranges for partition.Each, sharing the partitions out
// by size. A packed input cannot be entered in the middle, so it is one range.
func Split(ctx context.Context, env *step.Env, inputs ...Input) ([]Range, error) {
	described := make([]Input, len(inputs))
	var total int64
	for i, in := range inputs {
		if described[i] = in; in.Version == "" {
			var err error
			if described[i], err = describe(ctx, env, in); err != nil {
				return nil, err
			}
		}
		total += described[i].Size
	}
	var ranges []Range
	wanted := float64(partition.ForBytes(env, total))
	for _, in := range described {
		if in.Packing != "" {
			ranges = append(ranges, Range{Input: in})
			continue
		}
		share := int(wanted*float64(in.Size)/float64(max(total, 1)) + 0.5)
		for _, span := range partition.Spans(in.Size, share) {
			ranges = append(ranges, Range{Input: in, Start: span.Start, End: span.End})
		}
	}
	return ranges, nil
}
