// Package file reads and writes files in steps.
package file

import (
	"context"
	"crypto/sha256"
	"fmt"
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

// Open reads in, unpacked, from offset. It fails if the file has changed. An
// Input with only a Location is held to the version that the partition first
// opened, once its step has committed anything.
func Open(ctx context.Context, env *step.Env, in Input, offset int64) (io.ReadCloser, error) {
	if in.Version == "" {
		var err error
		if in, err = describe(ctx, env, in); err != nil {
			return nil, err
		}
		if err := pin(ctx, env, in); err != nil {
			return nil, err
		}
	}
	return env.Engine.Source.Open(ctx, env.Engine.Current(flow.Input(in)), offset)
}

// pin notes the version of in that a partition reads, and refuses another. A note
// cannot be changed, so they are numbered and the last one counts.
func pin(ctx context.Context, env *step.Env, in Input) error {
	if env.Step == "" {
		return nil // there is no checkpoint, and perhaps no run yet
	}
	prefix := fmt.Sprintf("%s/%d/input/%x/", env.Step, env.Partition, sha256.Sum256([]byte(in.Location)))
	version, pinned := in.Digest+" "+in.Version, ""
	for n := 0; ; {
		key := fmt.Sprint(prefix, n)
		note, err := env.Engine.Note(ctx, key)
		switch {
		case err != nil:
			return err
		case note != "":
			pinned, n = note, n+1
			continue
		case pinned == version:
			return nil
		case pinned != "":
			counts, err := env.Counts(ctx, env.Step)
			if flow.IsOutage(err) {
				return err
			}
			if err != nil || counts.Read > 0 {
				return step.Hint(fmt.Errorf("%s has changed since this run began to read it, so the run cannot go on from its checkpoint", in.Location),
					"run the same command with --again to start from the beginning")
			}
		}
		if err := env.Engine.StoreNote(ctx, key, version); err != nil {
			return err
		}
	}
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
