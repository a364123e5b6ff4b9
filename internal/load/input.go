package load

import (
	"cmp"
	"context"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// source is a range of an input, with all that it takes to read it.
type source struct {
	file.CSVRange
	Format file.Format `json:"format"`
	File   int         `json:"file"` // its place among the inputs
	// Commas are the input columns in which a comma may be the decimal mark, and
	// so a point may mark thousands.
	Commas map[string]bool `json:"commas,omitempty"`

	// What the first records show. It stays on the manager.
	keys     []string        `json:"-"`
	zoneless []string        `json:"-"` // input columns with times that name no zone
	reached  map[string]bool `json:"-"` // by column, whether its path leads to a value
	padded   bool            `json:"-"` // every field but the first begins with a space, in the header too
}

// part is one partition of a scan or a load.
type part struct {
	Table   string   `json:"table"`
	Sources []source `json:"sources"`
}

func (p part) Size() (size int64) {
	for _, s := range p.Sources {
		size += s.Size()
	}
	return size
}

// record is a CSV row or a JSON document. A reader has only one, which the next Read changes.
type record struct {
	row    *file.Row
	data   []byte // the document
	offset int64
	source *source
}

// position orders the records of all the inputs.
func (r *record) position() int64 { return int64(r.source.File)<<43 | r.offset }

func (p part) reader() step.Reader[*record, file.Position[file.Offset]] {
	ranges, sources := make(file.Ranges, len(p.Sources)), map[file.Range]*source{}
	for i := range p.Sources {
		ranges[i], sources[p.Sources[i].Range] = p.Sources[i].Range, &p.Sources[i]
	}
	return file.Concat(ranges, func(r file.Range) step.Reader[*record, file.Offset] { return sources[r].reader() })
}

func (s *source) reader() step.Reader[*record, file.Offset] {
	r := &sourceReader{record: record{source: s}}
	switch s.Format {
	case file.FormatCSV:
		r.rows = file.CSVInPlace(s.CSVRange)
		r.Stream = r.rows
	case file.FormatJSONArray:
		r.lines = file.JSONArray(s.Input)
		r.Stream = r.lines
	case file.FormatJSONLines:
		r.lines = file.Lines(s.Range)
		r.Stream = r.lines
	}
	r.Located, _ = r.Stream.(step.Located)
	return r
}

type sourceReader struct {
	step.Stream[file.Offset]
	step.Located
	record record
	rows   step.Reader[*file.Row, file.Offset]
	lines  step.Reader[file.Line, file.Offset]
}

func (r *sourceReader) Read(ctx context.Context) (_ *record, err error) {
	if r.rows != nil {
		if r.record.row, err = r.rows.Read(ctx); err == nil {
			r.record.offset = r.record.row.Offset
		}
		return &r.record, err
	}
	line, err := r.lines.Read(ctx)
	r.record.data, r.record.offset = line.Bytes, line.Offset
	return &r.record, err
}

// split cuts large inputs into several partitions, and lets small ones share one.
func (l *loader) split(ctx context.Context, env *step.Env, table string, sources []source) ([]part, error) {
	const opening = 16 << 10 // what a file costs before its first byte is read
	var total int64
	for _, s := range sources {
		total += opening + s.Input.Size
	}
	share := total / int64(partition.ForBytes(env, total))
	var parts []part
	filled := share
	for _, whole := range sources {
		pieces, err := l.cut(ctx, env, whole, int(float64(whole.Input.Size+opening)/float64(max(share, 1))+0.5))
		if err != nil {
			return nil, err
		}
		for _, piece := range pieces {
			weight := opening + cmp.Or(piece.Size(), piece.Input.Size)
			if len(pieces) > 1 || filled+weight/2 > share {
				parts, filled = append(parts, part{Table: table}), 0
			}
			last := &parts[len(parts)-1]
			last.Sources, filled = append(last.Sources, piece), filled+weight
		}
	}
	return parts, nil
}

// cut makes about n ranges of an input, if it can be entered in the middle.
func (l *loader) cut(ctx context.Context, env *step.Env, whole source, n int) (pieces []source, err error) {
	if n < 2 || whole.Format == file.FormatJSONArray {
		return []source{whole}, nil
	}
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
