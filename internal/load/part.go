package load

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// part is one partition of a scan or a load. It names inputs by their place among
// the run's, since a run is resumed only with the same versions in the same order.
type part struct {
	Table  string  `json:"table"`
	First  int     `json:"first,omitempty"` // the place of the step's first input
	Styles []style `json:"styles"`
	Pieces []piece `json:"pieces"`
	Bytes  int64   `json:"bytes"`
}

// style is how an input is written, which many have in common.
type style struct {
	Format  file.Format     `json:"format"`
	Dialect file.Dialect    `json:"dialect"`
	Commas  map[string]bool `json:"commas,omitempty"`
}

// piece is the rest of a source.
type piece struct {
	File  int   `json:"file"`
	Style int   `json:"style,omitempty"`
	Start int64 `json:"start,omitempty"`
	End   int64 `json:"end,omitempty"`
}

func (p part) Size() int64 { return p.Bytes }

func (p *part) add(s *source) {
	const recent = 8 // each file may have a style of its own
	from := max(len(p.Styles)-recent, 0)
	i := from + slices.IndexFunc(p.Styles[from:], func(known style) bool {
		return known.Format == s.Format && known.Dialect.Equal(s.Dialect) && maps.Equal(known.Commas, s.Commas)
	})
	if i < from {
		i, p.Styles = len(p.Styles), append(p.Styles, style{s.Format, s.Dialect, s.Commas})
	}
	p.Pieces, p.Bytes = append(p.Pieces, piece{s.File, i, s.Start, s.End}), p.Bytes+s.Size()
}

func (p part) sources(env *step.Env) []source {
	sources := make([]source, len(p.Pieces))
	for i, piece := range p.Pieces {
		style, span := &p.Styles[piece.Style], file.Range{Input: file.Input(env.Engine.Inputs[p.First+piece.File]), Start: piece.Start, End: piece.End}
		sources[i] = source{CSVRange: file.CSVRange{Range: span, Dialect: style.Dialect}, Format: style.Format, File: piece.File, Commas: style.Commas}
	}
	return sources
}

// split cuts large inputs into several partitions, and lets small ones share one.
func (l *loader) split(ctx context.Context, env *step.Env, table string, first int, sources []source) ([]part, error) {
	const opening = 16 << 10 // what a file costs before its first byte is read
	var total int64
	for _, s := range sources {
		total += opening + s.Input.Size
	}
	share := total / int64(partition.ForBytes(env, total))
	var parts []part
	filled := share
	for i := range sources {
		pieces := sources[i : i+1]
		if n := int(float64(sources[i].Input.Size+opening)/float64(max(share, 1)) + 0.5); n > 1 && sources[i].Format != file.FormatJSONArray {
			var err error
			if pieces, err = l.cut(ctx, env, sources[i], n); err != nil {
				return nil, err
			}
		}
		for _, piece := range pieces {
			weight := opening + cmp.Or(piece.Size(), piece.Input.Size)
			if len(pieces) > 1 || filled+weight/2 > share {
				parts, filled = append(parts, part{Table: table, First: first}), 0
			}
			parts[len(parts)-1].add(&piece)
			filled += weight
		}
	}
	return parts, nil
}

// cut makes about n ranges of an input, if it can be entered in the middle.
func (l *loader) cut(ctx context.Context, env *step.Env, whole source, n int) (pieces []source, err error) {
	own := *env
	own.Grid = n
	if whole.Format == file.FormatCSV {
		ranges, err := file.SplitCSV(ctx, &own, l.csvOptions(), whole.Input)
		for _, whole.CSVRange = range ranges {
			pieces = append(pieces, whole)
		}
		return pieces, err
	}
	ranges, err := file.Split(ctx, &own, whole.Input)
	for _, whole.Range = range ranges {
		pieces = append(pieces, whole)
	}
	return pieces, err
}
