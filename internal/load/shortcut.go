package load

import (
	"context"
	"slices"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/pg"
)

// shortcut takes the values of records that have one header, or one JSON layout,
// straight to their columns. Only those that the encoder finds unusual are converted.
// It gives the same row as prepareAny, or none.
type shortcut struct {
	*preparer
	shape    *shape
	lanes    []lane // one for each of the shape's slots
	homeless []int  // CSV fields that must be empty
	inOrder  bool   // a CSV row's fields are the texts, as they stand
	texts    [][]byte
	review   pg.Review
	record   *record // the one being encoded
}

// lane is the way of one value.
type lane struct {
	from  *route // nil if the records have nothing
	index int    // of the field or member
	// asJSON says that the column takes a member as it is written, and required that it may not be NULL.
	asJSON, required bool
}

// shortcuts holds those for the source that is being read. A nil one means that there is none.
type shortcuts struct {
	last     *shortcut
	known    bool // last is for the record before
	byLayout map[string]*shortcut
	object   file.Object
}

func (s *shortcuts) forget() {
	s.known = false
	clear(s.byLayout)
}

func (p *preparer) shortcutFor(ctx context.Context, r *record) *shortcut {
	s := &p.shortcuts
	if r.source.Format == file.FormatCSV {
		if !s.known {
			s.last, s.known = p.newShortcut(ctx, r, p.decoder.fields), true
		}
		return s.last
	}
	if p.decoder.whole.picks != nil || p.decoder.nested {
		return nil
	}
	same, err := s.object.Read(r.data)
	if err != nil {
		return nil
	} else if same && s.known {
		return s.last
	}
	if s.last != nil { // or each layout would hold on to its last record
		clear(s.last.texts[:len(s.last.lanes)])
	}
	const mostLayouts, longest = 1000, 16 << 10 // keys may be data, and then have no end
	var found bool
	layout := s.object.Layout()
	if s.last, found = s.byLayout[string(layout)]; !found && len(s.byLayout) < mostLayouts && len(layout) <= longest {
		s.last = p.newShortcut(ctx, r, p.decoder.appendRoutes(nil, &s.object))
		s.byLayout[string(layout)] = s.last
	}
	s.known = true
	return s.last
}

func (p *preparer) newShortcut(ctx context.Context, r *record, routes []*route) *shortcut {
	isCSV := r.source.Format == file.FormatCSV
	if p.decoder.whole.picks != nil || p.decoder.nested || isCSV && p.Spaces == "trim" {
		return nil
	}
	s := &shortcut{preparer: p}
	cells, indexes := make([]cell, len(p.table.columns)), make([]int, len(p.table.columns))
	for i, from := range routes {
		if from.homeless && !isCSV {
			return nil
		} else if from.homeless {
			s.homeless = append(s.homeless, i)
		}
		for _, to := range from.picks {
			if cells[to.slot].from != nil {
				return nil
			}
			cells[to.slot].from, indexes[to.slot] = from, i
		}
	}
	var err error
	if s.shape, err = p.shapeOf(ctx, cells); err != nil {
		return nil
	}
	for _, slot := range s.shape.slots {
		c, from := &p.table.columns[slot], cells[slot].from
		required := p.keys != nil && (c.NotNull && from != nil || slices.Contains(p.keys, slot))
		if from == nil && required || from != nil && from.name == "$" {
			return nil
		}
		limit := c.limit
		if c.kind == kindNumber && from != nil && p.mayBeComma(r.source.Commas[from.name]) {
			limit = min(limit, 0)
		}
		s.lanes, s.review.Limits = append(s.lanes, lane{from, indexes[slot], c.kind == kindJSON, required}), append(s.review.Limits, limit)
	}
	s.texts = make([][]byte, len(s.lanes))
	if p.keys != nil {
		s.texts = append(s.texts, appendPresence(nil, cells))
	}
	if p.table.stage.Positioned {
		s.texts = append(s.texts, nil)
	}
	for len(s.review.Limits) < len(s.texts) {
		s.review.Limits = append(s.review.Limits, noLimit)
	}
	s.review.Text = s.converted
	s.inOrder = isCSV && len(routes) == len(s.texts) && !p.table.stage.Positioned && p.keys == nil && len(p.Nulls) == 0 && s.homeless == nil
	for i, l := range s.lanes {
		s.inOrder = s.inOrder && l.from != nil && l.index == i
	}
	return s
}

// gather fills texts from a record.
func (s *shortcut) gather(ctx context.Context, r *record) (ok bool) {
	switch s.record = r; {
	case s.inOrder:
		s.texts, ok = r.row.Fields, true
	case r.row != nil:
		ok = s.gatherFields(r.row)
	default:
		ok = s.gatherMembers(ctx, &s.shortcuts.object)
	}
	if !ok || (len(s.Nulls) > 0 || s.keys != nil) && !s.settleNulls(ctx) {
		return false
	}
	if s.table.stage.Positioned {
		s.texts[len(s.texts)-1] = s.positionOf(r)
	}
	return true
}

func (s *shortcut) gatherFields(row *file.Row) (ok bool) {
	texts := s.texts[:len(s.lanes)]
	for i := range s.lanes {
		if l := &s.lanes[i]; l.from != nil {
			texts[i] = row.Fields[l.index]
		}
	}
	for _, i := range s.homeless {
		if len(row.Fields[i]) > 0 {
			return false
		}
	}
	return true
}

func (s *shortcut) gatherMembers(ctx context.Context, object *file.Object) (ok bool) {
	texts := s.texts[:len(s.lanes)]
	for i := range s.lanes {
		l := &s.lanes[i]
		if l.from == nil {
			continue
		}
		if !l.asJSON {
			if texts[i] = object.Plain(l.index); texts[i] != nil {
				continue
			}
		}
		var err error
		switch v := object.Value(l.index); {
		case !l.asJSON:
			texts[i], err = v.Text(ctx)
		case v.IsNull():
			texts[i], err = s.converted(ctx, i)
		default:
			texts[i] = v.Raw
		}
		if err != nil {
			return false
		}
	}
	return true
}

// settleNulls converts the texts that may stand for NULL, and the NULLs that may be refused.
func (s *shortcut) settleNulls(ctx context.Context) (ok bool) {
	for i := range s.lanes {
		if text := s.texts[i]; text == nil && s.lanes[i].required || text != nil && s.isNull(text) {
			var err error
			if s.texts[i], err = s.converted(ctx, i); err != nil {
				return false
			}
		}
	}
	return true
}

// converted returns the text for a column as prepareAny would.
func (s *shortcut) converted(ctx context.Context, column int) ([]byte, error) {
	if column >= len(s.lanes) {
		return s.texts[column], nil
	}
	l := &s.lanes[column]
	from := cell{from: l.from, json: s.record.row == nil}
	if from.json {
		from.Value = s.shortcuts.object.Value(l.index)
	} else {
		from.Raw = s.record.row.Fields[l.index]
	}
	return s.text(ctx, s.record, s.shape.slots[column], &from)
}
