package load

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
)

// homes gives values their slots: the columns of a table, or those that a scan finds.
type homes interface {
	// mapped returns the slot of a column that the Spec names.
	mapped(column string) int
	// byName returns the slot for an input column, noHome or computed. renamed
	// says that the Spec gives the whole of it to some column.
	byName(name string, renamed bool) int
}

const (
	noHome   = -1
	computed = -2 // the column is generated, so the table works its values out again
)

// route is where the values of one input column go.
type route struct {
	name     string
	picks    []pick
	homeless bool
	computed bool
}

// pick puts a value, or a part of it, in a slot.
type pick struct {
	slot int
	rest path
}

// cell is what a record has for one slot.
type cell struct {
	file.Value
	json bool   // Raw is JSON, and not a CSV field
	from *route // nil if the record has nothing
}

// decoder sorts the values of records into cells.
type decoder struct {
	spec    *Spec
	homes   homes
	mapped  []string // the columns of spec.Columns, in order
	paths   []path   // the source of each
	nested  bool     // some path leads into a value
	whole   route    // of the record itself
	byKey   map[string]*route
	members []*route // of the last document's
	source  *source  // whose header fields stands for
	fields  []*route
	cells   []cell
	object  file.Object
	err     error
}

func newDecoder(spec *Spec, homes homes) *decoder {
	d := &decoder{spec: spec, homes: homes, mapped: slices.Sorted(maps.Keys(spec.Columns)), byKey: map[string]*route{}}
	d.whole.name = "$"
	for _, column := range d.mapped {
		p, _ := parsePath(spec.Columns[column]) // Check has passed
		if d.paths, d.nested = append(d.paths, p), d.nested || len(p) > 1; p == nil {
			d.whole.picks = append(d.whole.picks, pick{slot: homes.mapped(column)})
		}
	}
	return d
}

// route works out where an input column goes, which is to the table's column called home unless the Spec says otherwise.
func (d *decoder) route(name, home string) *route {
	r, renamed, folded := &route{name: name}, false, fold(name)
	for i, p := range d.paths {
		if p != nil && fold(p[0].name) == folded {
			r.picks, renamed = append(r.picks, pick{d.homes.mapped(d.mapped[i]), p[1:]}), renamed || len(p) == 1
		}
	}
	if slices.ContainsFunc(d.spec.Ignore, func(ignored string) bool { return fold(ignored) == folded }) {
		return r
	}
	taken := func(column string) bool { return fold(column) == fold(home) }
	if !slices.ContainsFunc(d.mapped, taken) {
		if slot := d.homes.byName(home, renamed); slot >= 0 {
			r.picks = append(r.picks, pick{slot: slot})
		} else if r.computed = slot == computed; r.computed {
			return r
		}
	}
	r.homeless = r.picks == nil && d.whole.picks == nil && !d.spec.IgnoreExtra
	return r
}

// headerNames gives each field of a header a name of its own.
func headerNames(header []string) []string {
	names, used := make([]string, len(header)), map[string]bool{}
	for i, name := range header {
		if strings.TrimSpace(name) == "" {
			name = "column" + strconv.Itoa(i+1)
		}
		base := columnName(name)
		for n := 2; used[columnName(name)]; n++ {
			name = strings.ToValidUTF8(base[:min(len(base), maxName-5)], "") + "_" + strconv.Itoa(n)
		}
		names[i], used[columnName(name)] = name, true
	}
	return names
}

// bind routes the fields of a CSV source. positions, if there are any, name their columns.
func (d *decoder) bind(s *source, positions []string) {
	d.source, d.fields = s, nil
	for i, name := range headerNames(s.Dialect.Columns) {
		home := name
		if positions != nil {
			home = positions[i]
		}
		d.fields = append(d.fields, d.route(name, home))
	}
}

// follow moves on to s, if what is bound suits it too.
func (d *decoder) follow(s *source) (ok bool) {
	if ok = s.readsLike(d.source); ok {
		d.source = s
	}
	return ok
}

// decode fills the cells from a record, whose source has been bound.
func (d *decoder) decode(r *record) error {
	clear(d.cells)
	d.err = nil
	whole := r.data
	if r.source.Format == file.FormatCSV {
		for i, to := range d.fields {
			if field := d.field(r.row, i); len(field) > 0 || !to.homeless {
				d.put(to, file.Value{Raw: field}, false)
			}
		}
		if d.whole.picks != nil {
			whole = d.asObject(r.row)
		}
	} else if same, err := d.object.Read(r.data); err == nil {
		if !same {
			d.members = d.appendRoutes(d.members[:0], &d.object)
		}
		for i, to := range d.members {
			d.put(to, d.object.Value(i), true)
		}
	} else if len(d.whole.picks) == 0 || len(d.whole.picks) < len(d.mapped) || !json.Valid(whole) || !utf8.Valid(whole) {
		return step.Reject(err) // a record that is only wanted whole need not be an object
	}
	if d.whole.picks != nil {
		d.put(&d.whole, file.Value{Raw: whole}, true)
	}
	return step.Reject(d.err)
}

func (d *decoder) field(row *file.Row, i int) []byte {
	field := row.Fields[i]
	if d.spec.Spaces != "trim" || len(field) == 0 {
		return field
	}
	// To the reader, quotes after a space were data.
	trimmed := bytes.Trim(field, " ")
	if n := len(trimmed); field[0] == ' ' && n > 1 && trimmed[0] == '"' && trimmed[n-1] == '"' {
		return append([]byte{}, bytes.ReplaceAll(trimmed[1:n-1], []byte(`""`), []byte(`"`))...)
	} else if n == 0 {
		return nil
	}
	return trimmed
}

// appendRoutes appends one for each member of an object.
func (d *decoder) appendRoutes(routes []*route, object *file.Object) []*route {
	for i := range object.Len() {
		name := object.Name(i)
		to := d.byKey[string(name)]
		if to == nil {
			const most = 10_000 // keys may be data, and then have no end
			if to = d.route(string(name), string(name)); len(d.byKey) < most {
				d.byKey[to.name] = to
			}
		}
		routes = append(routes, to)
	}
	return routes
}

func (d *decoder) put(to *route, v file.Value, isJSON bool) {
	if to.homeless && d.err == nil {
		d.err = fmt.Errorf("column %q: the table has no column for it; add one, or pass --map, --ignore or --ignore-extra", to.name)
	}
	for i := range to.picks {
		p, value, nested := &to.picks[i], v, isJSON
		if len(p.rest) > 0 && v.Raw != nil {
			if !isJSON && !json.Valid(v.Raw) {
				d.err = fmt.Errorf("column %q: a path leads into it, but it is not JSON: %.60q", to.name, v.Raw)
				return
			}
			if value, nested = p.rest.follow(file.Value{Raw: bytes.TrimSpace(v.Raw)}), true; value.Raw == nil {
				continue
			}
		}
		for p.slot >= len(d.cells) {
			d.cells = append(d.cells, cell{})
		}
		c := &d.cells[p.slot]
		if c.from != nil {
			d.err = fmt.Errorf("column %q: the record has it twice, once as %q", to.name, c.from.name)
		}
		c.Value, c.json, c.from = value, nested, to
	}
}

// asObject writes a row as a JSON object of strings.
func (d *decoder) asObject(row *file.Row) []byte {
	object := []byte{'{'}
	for i, field := range d.fields {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(append(object, asJSON(strings.TrimSpace(field.name))...), ':')
		if text := d.field(row, i); text == nil {
			object = append(object, "null"...)
		} else {
			object = append(object, asJSON(string(text))...)
		}
	}
	return append(object, '}')
}
