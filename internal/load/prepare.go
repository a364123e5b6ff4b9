package load

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
)

// preparer makes rows of records. It runs while the chunk before is written.
type preparer struct {
	converter
	table    *table
	decoder  *decoder
	keys     []int
	shapes   map[string]*shape
	constant *shape // the only one, if what a record lacks makes no difference

	// For the rows of the bound source, if its fields can go to the table as they are:
	direct *shape
	checks []check

	mask    []byte
	texts   [][]byte
	scratch []byte
}

// check is a field that may need converting.
type check struct {
	field  int
	column *column
	commas bool
}

// shape is a set of columns that rows are written to together. Columns that a
// record lacks are left out if they have a default, so that it applies.
type shape struct {
	slots  []int
	names  []string
	fields []int // the field for each column, if rows come straight from a CSV file

	copier step.Writer[record, step.None] // belongs to the writer
}

func (w *writer) prepare(ctx context.Context, r record) (record, error) {
	p := &w.preparer
	if r.source != p.decoder.source {
		p.bind(r.source, w.positions(p.table, r.source))
	}
	if p.direct != nil && p.isPlainRow(&r.row) {
		r.shape = p.direct
		return r, nil
	}
	err := p.pack(ctx, &r)
	return r, err
}

func (p *preparer) isPlainRow(row *file.Row) bool {
	for i := range p.checks {
		c := &p.checks[i]
		if text := row.Field(c.field); text != nil && (c.column == nil || !p.isPlain(text, c.column, c.commas) || p.isNull(text)) {
			return false
		}
	}
	return true
}

func (p *preparer) bind(s *source, positions []string) {
	p.decoder.bind(s, positions)
	if p.direct, p.checks = nil, nil; s.Format != file.FormatCSV || p.keys != nil || p.Spaces == "trim" || p.decoder.whole.picks != nil {
		return
	}
	direct := &shape{}
	for i, r := range p.decoder.fields {
		if r.homeless {
			p.checks = append(p.checks, check{field: i})
		}
		for _, to := range r.picks {
			if len(to.rest) > 0 {
				return
			}
			c := &p.table.columns[to.slot]
			direct.slots, direct.names, direct.fields = append(direct.slots, to.slot), append(direct.names, c.Name), append(direct.fields, i)
			if c.kind != kindText || len(p.Nulls) > 0 {
				p.checks = append(p.checks, check{i, c, s.Commas[r.name]})
			}
		}
	}
	// Files with the same header share a shape, and so a COPY.
	key := fmt.Sprint(direct.slots, direct.fields)
	if p.shapes[key] == nil {
		p.shapes[key] = direct
	}
	p.direct = p.shapes[key]
}

// pack converts the values of a record, and stores them in chunk memory, each after its length.
func (p *preparer) pack(ctx context.Context, r *record) error {
	if err := p.decoder.decode(r); err != nil {
		return err
	}
	cells := p.decoder.cells
	if r.shape = p.direct; r.shape == nil {
		r.shape = p.shapeOf(cells)
	}
	if len(r.shape.slots) == 0 {
		return step.Reject(errors.New("the record has no value for any column"))
	}
	p.texts, p.scratch = p.texts[:0], p.scratch[:0]
	for _, slot := range r.shape.slots {
		from, c := &cells[slot], &p.table.columns[slot]
		var text []byte
		var err error
		if from.from != nil && (c.kind != kindJSON || !isSQLNull(r.data, from, c)) {
			text, err = p.convert(ctx, &p.scratch, from, c, len(r.source.Commas) > 0 && r.source.Commas[from.from.name])
		}
		switch {
		case err != nil || text != nil || p.keys == nil:
		case slices.Contains(p.keys, slot):
			err = errors.New("it is a key, and has no value")
		case from.from != nil && c.NotNull && !p.table.mended:
			err = errors.New("it cannot be NULL")
		}
		if err != nil {
			return step.Reject(fmt.Errorf("column %q: %w", c.Name, err))
		}
		p.texts = append(p.texts, text)
	}
	if p.keys != nil {
		p.mask = p.mask[:0]
		for i := range cells {
			p.mask = append(p.mask, bit(cells[i].from != nil))
		}
		p.texts = append(p.texts, p.mask)
	}
	size := 4 * len(p.texts)
	for _, text := range p.texts {
		size += len(text)
	}
	data := step.Buffer(ctx, size)
	for _, text := range p.texts {
		length := uint32(len(text))
		if text == nil {
			length = nullLength
		}
		data = append(binary.LittleEndian.AppendUint32(data, length), text...)
	}
	r.data = data
	return nil
}

const nullLength = 1<<32 - 1

// unpack fills texts with the values of a prepared record.
func (r *record) unpack(texts [][]byte) {
	if r.data == nil {
		for i, field := range r.shape.fields {
			texts[i] = r.row.Field(field)
		}
		return
	}
	data := r.data
	for i := range texts {
		length := binary.LittleEndian.Uint32(data)
		if texts[i], data = nil, data[4:]; length != nullLength {
			texts[i], data = data[:length], data[length:]
		}
	}
}

func bit(set bool) byte {
	if set {
		return '1'
	}
	return '0'
}

func (p *preparer) shapeOf(cells []cell) *shape {
	if p.constant != nil {
		return p.constant
	}
	p.mask = p.mask[:0]
	for i := range p.table.columns {
		c := &p.table.columns[i]
		p.mask = append(p.mask, bit(!c.Generated && (c.Default == "" || cells[i].from != nil || p.keys != nil)))
	}
	s := p.shapes[string(p.mask)]
	if s == nil {
		s = &shape{}
		for i, c := range p.table.columns {
			if p.mask[i] == '1' {
				s.slots, s.names = append(s.slots, i), append(s.names, c.Name)
			}
		}
		if p.keys != nil {
			s.names = append(s.names, hasColumn)
		}
		if p.shapes[string(p.mask)] = s; p.keys != nil || !slices.ContainsFunc(p.table.columns, func(c column) bool { return c.Default != "" }) {
			p.constant = s
		}
	}
	return s
}
