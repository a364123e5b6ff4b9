package load

import (
	"context"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Layout is what must stand around the records of some inputs to make a file of them.
type Layout struct {
	Format    file.Format `json:"format"`
	Delimiter byte        `json:"delimiter,omitempty"`
	Header    string      `json:"header,omitempty"` // with no line end
	// Locations are where its inputs were at first, by their place among the run's.
	// There are none if it is the layout of every input.
	Locations map[int]string `json:"locations"`
}

// Same reports whether the records of both layouts can share a file.
func (l Layout) Same(other Layout) bool {
	return l.Format == other.Format && l.Delimiter == other.Delimiter && l.Header == other.Header
}

func layoutsNote(step string) string { return step + "/layouts" }
func previewNote(step string) string { return step + "/preview" }

func (l *loader) storeLayouts(ctx context.Context, env *step.Env, first int, sources []source) error {
	var layouts []Layout
	at := 0
	for i, s := range sources {
		if i > 0 && s.readsLike(&sources[i-1]) && s.Dialect.Delimiter == layouts[at].Delimiter {
			layouts[at].Locations[first+i] = s.Input.Location
			continue
		}
		layout := Layout{Format: s.Format, Delimiter: s.Dialect.Delimiter}
		if !l.NoHeader {
			layout.Header = header(s.Dialect)
		}
		if at = slices.IndexFunc(layouts, layout.Same); at < 0 {
			layout.Locations = map[int]string{}
			at, layouts = len(layouts), append(layouts, layout)
		}
		layouts[at].Locations[first+i] = s.Input.Location
	}
	if len(layouts) == 1 {
		layouts[0].Locations = nil
	}
	return env.Engine.StoreNote(ctx, layoutsNote(l.name), asJSON(layouts))
}

func header(d file.Dialect) string {
	names := slices.Clone(d.Columns)
	for i, name := range names {
		if strings.ContainsAny(name, "\",;|\t\r\n"+string(rune(d.Delimiter))) {
			names[i] = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		}
	}
	return strings.Join(names, string(rune(d.Delimiter)))
}

// Layouts returns those of a step's inputs, or none if it is not a load.
func Layouts(ctx context.Context, records flow.Records, step string) ([]Layout, error) {
	return noted[[]Layout](ctx, records, layoutsNote(step))
}

// Preview is the table that a dry run has checked its input against.
type Preview struct {
	Table   string          `json:"table"`
	Exists  bool            `json:"exists"`
	Columns []PreviewColumn `json:"columns"`
}

// PreviewColumn is a column of a Preview.
type PreviewColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

func previewOf(t *table) Preview {
	p := Preview{Table: t.name, Exists: t.stage.Method != create}
	for _, c := range t.columns {
		p.Columns = append(p.Columns, PreviewColumn{c.Name, c.Type})
	}
	return p
}

// Definition writes p as SQL.
func (p Preview) Definition() string {
	columns := make([]string, len(p.Columns))
	for i, c := range p.Columns {
		columns[i] = "\n    " + quote(c.Name) + " " + c.Type
	}
	return p.Table + " (" + strings.Join(columns, ",") + "\n)"
}

// PreviewOf returns what the completed dry run of a step has stored.
func PreviewOf(ctx context.Context, records flow.Records, step string) (Preview, error) {
	return noted[Preview](ctx, records, previewNote(step))
}

func noted[T any](ctx context.Context, records flow.Records, key string) (none T, err error) {
	note, err := records.Note(ctx, key)
	if note == "" {
		return none, err
	}
	return flow.Decode[T](flow.JSON(note))
}
