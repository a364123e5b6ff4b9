package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
)

// finding is what a scan has seen of one column.
type finding struct {
	Key     string            `json:"key"`
	Name    string            `json:"name"`
	Unnamed bool              `json:"unnamed,omitempty"` // by its header
	Seen    [classes]sighting `json:"seen"`
}

// sighting is the number of values of one class, and the first.
type sighting struct {
	Count  int64  `json:"n,omitempty"`
	File   int    `json:"file,omitempty"`
	Offset int64  `json:"at,omitempty"`
	Text   string `json:"text,omitempty"`
	Reason string `json:"why,omitempty"` // of one that is open
}

func (l *loader) findings() step.Result[[]finding] {
	return step.Result[[]finding](l.name + "/findings")
}

func (l *loader) planScan(ctx context.Context, env *step.Env, inputs Inputs) ([]part, error) {
	name, err := resolve(ctx, env.DB, l.Table)
	if err != nil {
		return nil, err
	}
	sources, err := l.survey(ctx, env, inputs)
	if err != nil {
		return nil, err
	}
	return l.split(ctx, env, name.sql, inputs.First, sources)
}

func (l *loader) scan(p part) step.Pipeline {
	return step.Pipe(&scanner{loader: l, part: p, converter: newConverter(&l.Spec)},
		func(context.Context, step.None) (step.None, error) { return step.None{}, step.ErrFilter },
		step.WriterFunc(func(context.Context, pgx.Tx, []step.None) error { return nil }))
}

// scanner is a reader that yields nothing, and keeps what it sees in its checkpoint.
// It passes over bad records: the load will meet them again.
type scanner struct {
	step.Located
	loader    *loader
	converter converter
	part      part
	env       *step.Env
	records   step.Reader[*record, file.Position[file.Offset]]
	decoder   *decoder
	found     []finding
	header    []string // of the CSV file that is being bound
	direct    []int    // the slot of each field, if that file's fields need no decoding
	scratch   []byte
}

type scanPosition struct {
	At    file.Position[file.Offset] `json:"at"`
	Found []finding                  `json:"found"`
}

const maxColumns = 1600

func (s *scanner) Open(ctx context.Context, env *step.Env, from scanPosition) error {
	s.env, s.found, s.records = env, from.Found, s.part.reader()
	s.Located, _ = s.records.(step.Located)
	s.decoder = newDecoder(&s.loader.Spec, s)
	for _, style := range s.part.Styles { // a header gives columns even with no rows under it
		s.bind(&source{CSVRange: file.CSVRange{Dialect: style.Dialect}, Format: style.Format})
	}
	return s.records.Open(ctx, env, from.At)
}

func (s *scanner) bind(source *source) {
	if s.decoder.follow(source) {
		return
	}
	s.header = headerNames(source.Dialect.Columns)
	s.decoder.bind(source, nil)
	for i, r := range s.decoder.fields {
		if len(r.picks) == 1 && strings.TrimSpace(source.Dialect.Columns[i]) == "" {
			s.found[r.picks[0].slot].Unnamed = true
		}
	}
	s.header, s.direct = nil, s.directSlots(source)
}

// directSlots returns nil unless each field goes as it stands to a slot of its own, or is ignored.
func (s *scanner) directSlots(source *source) (slots []int) {
	if source.Format != file.FormatCSV || s.loader.Spaces == "trim" || s.decoder.whole.picks != nil {
		return nil
	}
	for _, r := range s.decoder.fields {
		switch {
		case len(r.picks) == 0 && !r.homeless:
			slots = append(slots, noHome)
		case len(r.picks) == 1 && len(r.picks[0].rest) == 0 && !slices.Contains(slots, r.picks[0].slot):
			slots = append(slots, r.picks[0].slot)
		default:
			return nil
		}
	}
	return slots
}

func (s *scanner) Checkpoint() scanPosition { return scanPosition{s.records.Checkpoint(), s.found} }
func (s *scanner) Close() error             { return s.records.Close() }

func (s *scanner) mapped(column string) int { return s.slot(fold(column), column) }

func (s *scanner) byName(name string, renamed bool) int {
	if name == jsonNulls {
		return computed
	}
	l := s.loader
	onlyMapped := len(l.Columns) > 0 && (l.IgnoreExtra || s.decoder.whole.picks != nil)
	if renamed || onlyMapped || len(s.found) > maxColumns {
		return noHome
	}
	// Headers may differ in case from file to file, unless one has both spellings.
	key := columnName(name)
	if s.header != nil && !slices.ContainsFunc(s.header, func(other string) bool { return other != name && fold(other) == fold(name) }) {
		key = fold(name)
	}
	return s.slot(key, name)
}

func (s *scanner) slot(key, name string) int {
	i := slices.IndexFunc(s.found, func(f finding) bool { return f.Key == key })
	if i < 0 {
		i, s.found = len(s.found), append(s.found, finding{Key: key, Name: columnName(name)})
	}
	return i
}

func errTooWide() error {
	return step.Hint(fmt.Errorf("the input has more than the %d columns that a table can have", maxColumns),
		"keep whole records with --map 'record=$', or choose columns with --map and --ignore-extra")
}

func (s *scanner) Read(ctx context.Context) (step.None, error) {
	r, err := s.records.Read(ctx)
	switch {
	case len(s.found) > maxColumns:
		return step.None{}, errTooWide()
	case err == nil:
	case errors.Is(err, step.ErrEnd):
		if failed := s.loader.findings().Set(s.env, s.found); failed != nil {
			return step.None{}, failed
		}
		return step.None{}, err
	case step.IsReject(err):
		return step.None{}, nil
	default:
		return step.None{}, err
	}
	if r.source != s.decoder.source {
		s.bind(r.source)
	}
	if s.direct != nil {
		for i, slot := range s.direct {
			if slot != noHome {
				s.noteField(&s.found[slot], r.row.Fields[i], s.decoder.fields[i], r)
			}
		}
	} else if bad := s.decoder.decode(r); bad == nil {
		for slot := range s.decoder.cells {
			if c := &s.decoder.cells[slot]; c.json {
				s.noteMember(ctx, &s.found[slot], c, r)
			} else if c.from != nil {
				s.noteField(&s.found[slot], c.Raw, c.from, r)
			}
		}
	}
	return step.None{}, nil
}

// isText reports whether the column is text, whatever else it holds.
func (f *finding) isText() bool { return f.Seen[classCode].Count > 0 }

func (s *scanner) noteField(f *finding, text []byte, from *route, r *record) {
	if f.isText() || s.converter.isNull(text) || len(text) == 0 && quotesAll(s.Origin().Raw) {
		return
	}
	var open error
	kind, plain := s.plainClass(text, r.source)
	if !plain {
		kind, open = s.fieldClass(text, r.source, from.name)
	}
	f.Seen[kind].add(text, open, r)
}

func (s *scanner) noteMember(ctx context.Context, f *finding, c *cell, r *record) {
	text, kind := c.Raw, classText
	var open error
	switch {
	case f.isText():
		return
	case c.from.name == "$" || !c.IsNull() && (text[0] == '{' || text[0] == '['):
		kind = classNested
	case c.IsNull():
		return
	case text[0] == 't' || text[0] == 'f':
		kind = classBoolean
	case text[0] != '"':
		kind = sizeClass(text)
	case len(text) < 64: // a string is never taken for a number or a boolean
		var err error
		if text, err = unquote(ctx, c.Value); err != nil || s.converter.isNull(text) {
			return
		}
		if moment, plain := isoClass(text); plain {
			kind = moment
		} else if isWords(text) {
			kind = classText
		} else if kind, open = s.textClass(text); kind == classBoolean {
			kind = classText
		}
	}
	f.Seen[kind].add(text, open, r)
}

func (seen *sighting) add(text []byte, open error, r *record) {
	if seen.Count++; seen.Count == 1 {
		seen.describe(text, open, r)
	}
}

func (seen *sighting) describe(text []byte, open error, r *record) {
	seen.File, seen.Offset, seen.Text = r.source.File, r.offset, fmt.Sprintf("%.40s", text)
	if open != nil {
		seen.Reason = open.Error()
	}
}

// quotesAll reports whether a row seems to quote every field, so that "" shows no more than a gap.
func quotesAll(row []byte) bool { return len(row) > 0 && row[0] == '"' && row[len(row)-1] == '"' }
