package flow

import (
	"context"
	"fmt"
	"io"
	"slices"
)

// Input has the same fields as file.Input, which documents them.
type Input struct {
	Location string `json:"location"`
	Size     int64  `json:"size,omitempty"`
	Version  string `json:"version,omitempty"`
	Digest   string `json:"digest,omitempty"`
	Packing  string `json:"packing,omitempty"`
}

// Source opens inputs, whether local or compressed.
type Source interface {
	// Find expands a pattern into the locations that match it, in order.
	Find(ctx context.Context, pattern string) ([]string, error)
	// Describe returns what is at location now.
	Describe(ctx context.Context, location string) (Input, error)
	// Open reads in from a byte of its unpacked content. Opening fails, and so
	// does reading, if the location holds another version by then.
	Open(ctx context.Context, in Input, offset int64) (io.ReadCloser, error)
	// Lines returns the line number of each offset; they must ascend.
	Lines(ctx context.Context, in Input, offsets []int64) ([]int64, error)
}

// Current returns in as this execution knows it. A stored plan names the file
// that the first execution saw, which may have been moved since.
func (e *Engine) Current(in Input) Input {
	// Most readers take inputs that have not moved, in order, and need no index.
	from := e.cursor.Load()
	if i := slices.Index(e.Inputs[from:], in); i >= 0 {
		e.cursor.Store(from + int64(i))
		return in
	}
	e.cursor.Store(int64(len(e.Inputs)))
	e.indexed.Do(func() {
		e.twins = make(map[content][]Input, len(e.Inputs))
		for _, known := range e.Inputs {
			e.twins[known.content()] = append(e.twins[known.content()], known)
		}
	})
	if twins := e.twins[in.content()]; len(twins) > 0 && !slices.Contains(twins, in) {
		return twins[0]
	}
	return in
}

// content is what stays the same when an input is moved.
type content struct{ digest, version string }

func (in Input) content() content { return content{in.Digest, in.Version} }

// Origin has the same fields as step.Origin, which documents them.
type Origin struct {
	Input    string
	Unit     string
	Position int64
	Raw      []byte
}

// UnitByte is the Unit of an Origin in a file.
const UnitByte = "byte"

// Place words o for a person. A line of 0 is not known.
func (o Origin) Place(line int64) string {
	switch {
	case line > 0:
		return fmt.Sprintf("%s line %d", o.Input, line)
	case o.Unit == "":
		return o.Input
	default:
		return fmt.Sprintf("%s %s %d", o.Input, o.Unit, o.Position)
	}
}

// Place words o for a person, by line if it lies in one of the run's files.
func (e *Engine) Place(ctx context.Context, o Origin) string {
	at := slices.IndexFunc(e.Inputs, func(in Input) bool { return in.Location == o.Input })
	if at >= 0 && o.Unit == UnitByte {
		if lines, err := e.Source.Lines(ctx, e.Inputs[at], []int64{o.Position}); err == nil {
			return o.Place(lines[0])
		}
	}
	return o.Place(0)
}
