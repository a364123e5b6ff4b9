package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

// preparer makes rows of records. It runs while the chunk before is written.
type preparer struct {
	converter
	env       *step.Env
	table     *table
	decoder   *decoder
	keys      []int
	utc       bool // times that name no zone are in UTC
	shapes    map[string]*shape
	shortcuts shortcuts

	mask, position []byte
	texts          [][]byte
	scratch        []byte
}

// row is a record, or a bundle of them, that is ready for the server.
type row struct {
	pg.Encoded
	shape    *shape
	position int64
}

// shape is a set of columns that rows are written to together. Columns that a
// record lacks are left out if they have a default, so that it applies.
type shape struct {
	slots   []int
	encoder *pg.Encoder // for their columns, then those that staging adds
}

func (w *writer) prepare(ctx context.Context, r *record) (row, error) {
	p := &w.preparer
	if r.source != p.decoder.source && !p.decoder.follow(r.source) {
		p.decoder.bind(r.source, w.positions(p.table, r.source))
		p.shortcuts.forget()
	}
	p.scratch = p.scratch[:0]
	if s := p.shortcutFor(ctx, r); s != nil && s.gather(ctx, r) {
		if encoded, err := s.shape.encoder.Encode(ctx, s.texts, &s.review); err == nil {
			return row{encoded, s.shape, r.position()}, nil
		}
	}
	return p.prepareAny(ctx, r)
}

// bundler returns the way to make one item of the next records that have a shortcut.
func (p *preparer) bundler(reader step.Reader[*record, file.Position[file.Offset]]) func(context.Context, int) (row, int) {
	records := reader.(file.Skimmer[*record]) //nolint:errcheck,forcetypeassert // every Concat is
	var bundle pg.Bundle
	return func(ctx context.Context, most int) (rows row, count int) {
		if p.shortcuts.last == nil || len(p.table.stage.Probes) > 0 { // a probe finds its rows by position
			return row{}, 0
		}
		records.Skim(func(r *record) bool {
			if bundle.Len() == most || r.source != p.decoder.source && !p.decoder.follow(r.source) {
				return false
			}
			p.scratch = p.scratch[:0]
			s := p.shortcutFor(ctx, r)
			if s == nil || !s.gather(ctx, r) || !bundle.Add(ctx, s.shape.encoder, s.texts, &s.review) {
				return false
			}
			rows.shape = s.shape
			return true
		})
		if count = bundle.Len(); count > 0 {
			rows.Encoded = bundle.Take(ctx)
		}
		return rows, count
	}
}

// prepareAny takes every record, and says what is wrong with a bad one.
func (p *preparer) prepareAny(ctx context.Context, r *record) (row, error) {
	if err := p.decoder.decode(r); err != nil {
		return row{}, err
	}
	cells := p.decoder.cells
	s, err := p.shapeOf(ctx, cells)
	if err != nil {
		return row{}, err
	}
	p.texts = p.texts[:0]
	for _, slot := range s.slots {
		text, err := p.text(ctx, r, slot, &cells[slot])
		if err != nil {
			return row{}, step.Reject(fmt.Errorf("column %q: %w", p.table.columns[slot].Name, err))
		}
		p.texts = append(p.texts, text)
	}
	if p.keys != nil {
		p.mask = appendPresence(p.mask[:0], cells)
		p.texts = append(p.texts, p.mask)
	}
	if p.table.stage.Positioned {
		p.texts = append(p.texts, p.positionOf(r))
	}
	encoded, err := s.encoder.Encode(ctx, p.texts, nil)
	return row{encoded, s, r.position()}, err
}

// text returns what a record has for a column, or nil for NULL.
func (p *preparer) text(ctx context.Context, r *record, slot int, from *cell) (text []byte, err error) {
	c := &p.table.columns[slot]
	if from.from != nil && (c.kind != kindJSON || !isSQLNull(r.data, from, c)) {
		text, err = p.convert(ctx, &p.scratch, from, c, len(r.source.Commas) > 0 && r.source.Commas[from.from.name])
	}
	switch {
	case text != nil && c.kind == kindTimestampTZ && p.utc:
		text = inUTC(&p.scratch, text)
	case err != nil || text != nil || p.keys == nil:
	case slices.Contains(p.keys, slot):
		err = errors.New("it is a key, and has no value")
	case from.from != nil && c.NotNull && !p.table.mended:
		err = errors.New("it cannot be NULL")
	}
	return text, err
}

func (p *preparer) positionOf(r *record) []byte {
	p.position = strconv.AppendInt(p.position[:0], r.position(), 10)
	return p.position
}

// appendPresence appends the value of hasColumn.
func appendPresence(dst []byte, cells []cell) []byte {
	for i := range cells {
		dst = append(dst, bit(cells[i].from != nil))
	}
	return dst
}

func bit(set bool) byte {
	if set {
		return '1'
	}
	return '0'
}

func (p *preparer) shapeOf(ctx context.Context, cells []cell) (_ *shape, err error) {
	p.mask = p.mask[:0]
	for i := range p.table.columns {
		c := &p.table.columns[i]
		p.mask = append(p.mask, bit(!c.Generated && (c.Default == "" || cells[i].from != nil || p.keys != nil)))
	}
	if s := p.shapes[string(p.mask)]; s != nil {
		return s, nil
	}
	s := &shape{}
	var names []string
	for i, c := range p.table.columns {
		if p.mask[i] == '1' {
			s.slots, names = append(s.slots, i), append(names, c.Name)
		}
	}
	if names == nil {
		return nil, step.Reject(errors.New("the record has no value for any column"))
	}
	if p.keys != nil {
		names = append(names, hasColumn)
	}
	if p.table.stage.Positioned {
		names = append(names, atColumn)
	}
	if s.encoder, err = pg.NewEncoder(ctx, p.env, p.table.name, names); err != nil {
		return nil, err
	}
	const mostSlots = 1 << 18 // each column with a default can double the number of shapes
	if len(p.shapes)*len(p.mask) > mostSlots {
		clear(p.shapes)
	}
	p.shapes[string(p.mask)] = s
	return s, nil
}
