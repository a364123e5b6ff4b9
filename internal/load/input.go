package load

import (
	"context"
	"maps"
	"slices"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
)

// source is a range of an input, with all that it takes to read it.
type source struct {
	file.CSVRange
	Format file.Format
	File   int // its place among the step's inputs
	// Commas are the input columns in which a comma may be the decimal mark, and
	// so a point may mark thousands.
	Commas map[string]bool

	*glimpse // nil on a worker
}

// readsLike reports whether the values of both sources go the same way. other may be nil.
func (s *source) readsLike(other *source) bool {
	return other != nil && s.Format == other.Format && slices.Equal(s.Dialect.Columns, other.Dialect.Columns) && maps.Equal(s.Commas, other.Commas)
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
	byRange := make(map[file.Range]*source, len(p.Pieces))
	ranges := func(env *step.Env) file.Ranges {
		sources, ranges := p.sources(env), make(file.Ranges, len(p.Pieces))
		for i := range sources {
			ranges[i], byRange[sources[i].Range] = sources[i].Range, &sources[i]
		}
		return ranges
	}
	return file.Concat(file.ContentFunc(ranges), func(r file.Range) step.Reader[*record, file.Offset] { return byRange[r].reader() })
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

func (r *sourceReader) Skim(take func(*record) bool) {
	switch stream := r.Stream.(type) {
	case file.Skimmer[*file.Row]:
		stream.Skim(func(row *file.Row) bool {
			r.record.row, r.record.offset = row, row.Offset
			return take(&r.record)
		})
	case file.Skimmer[file.Line]:
		stream.Skim(func(line file.Line) bool {
			r.record.data, r.record.offset = line.Bytes, line.Offset
			return take(&r.record)
		})
	}
}
