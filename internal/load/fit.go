package load

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
)

func (t *table) mapped(column string) int { return t.find(column) }

func (t *table) byName(name string, _ bool) int {
	i := t.find(name)
	if i >= 0 && t.columns[i].Generated || i < 0 && name == jsonNulls {
		return computed
	}
	return i
}

// positions returns the columns that the fields of a file with no header go to, or
// nil if they are matched by their names, column1 and so on.
func (l *loader) positions(t *table, s *source) []string {
	if !l.NoHeader || len(l.Columns) > 0 || t.stage.Method == create || t.find("column1") >= 0 {
		return nil
	}
	all := t.names()
	unnumbered := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return t.columns[t.find(name)].Sequence })
	for _, names := range [][]string{all, unnumbered} {
		if len(names) == len(s.Dialect.Columns) {
			return names
		}
	}
	return nil
}

// fit refuses inputs whose columns do not suit the table.
func (l *loader) fit(t *table, sources []source) error {
	for column := range l.Columns {
		if _, err := t.lookUp(column); err != nil {
			return err
		}
	}
	keys, err := t.keys(l.Key)
	if err != nil {
		return err
	}
	d := newDecoder(&l.Spec, t)
	for i := range sources {
		s := &sources[i]
		if s.readsLike(d.source) && slices.Equal(s.keys, d.source.keys) {
			continue
		}
		if d.bind(s, l.positions(t, s)); s.Format == file.FormatCSV {
			err = l.fitHeader(t, d, keys)
		} else {
			err = l.homeless(t, slices.DeleteFunc(slices.Clone(s.keys), func(key string) bool { return !d.route(key, key).homeless }))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.Input.Location, err)
		}
	}
	return nil
}

func (l *loader) fitHeader(t *table, d *decoder, keys []int) error {
	if len(d.fields) == 0 {
		return nil // the file is empty
	}
	var homeless, header []string
	given := map[int]string{}
	for i, r := range append(slices.Clone(d.fields), &d.whole) {
		if i < len(d.fields) {
			// A field with no name, as after a trailing separator, needs a column only for a value.
			if header = append(header, r.name); r.homeless && strings.TrimSpace(d.source.Dialect.Columns[i]) != "" {
				homeless = append(homeless, r.name)
			}
		}
		for _, p := range r.picks {
			if other, twice := given[p.slot]; twice {
				return step.Hint(fmt.Errorf("both %q and %q would go to the column %q", other, r.name, t.columns[p.slot].Name), "rename one of them in the header")
			}
			given[p.slot] = r.name
		}
	}
	if err := l.homeless(t, homeless); err != nil {
		return err
	}
	for i, c := range t.columns {
		if _, ok := given[i]; ok {
			continue
		}
		why := "cannot be NULL and has no default"
		switch mapped := slices.IndexFunc(d.mapped, func(name string) bool { return t.find(name) == i }); {
		case mapped >= 0:
			why = "is mapped from " + l.Columns[d.mapped[mapped]]
		case slices.Contains(keys, i):
			why = "is a key"
		case !c.NotNull || c.Default != "" || t.mended || l.Mode == Upsert:
			continue
		}
		return step.Hint(fmt.Errorf("it has nothing for the column %q, which %s", c.Name, why),
			fmt.Sprintf("its columns are %s; name the right one with --map COLUMN=SOURCE", listed(header)))
	}
	if len(given) == 0 {
		return fmt.Errorf("none of its columns, %s, goes to %s", listed(header), t.name)
	}
	return nil
}

func (l *loader) homeless(t *table, names []string) error {
	if len(names) == 0 {
		return nil
	}
	hint := "give each a column with --map COLUMN=SOURCE, or leave it out with --ignore NAME or --ignore-extra; the table can take " + listed(t.names())
	if l.NoHeader {
		hint = "with no header, there must be a field for every column; otherwise " + hint
	}
	return step.Hint(fmt.Errorf("table %s has no column for %s", t.name, listed(names)), hint)
}

// announce says what was decided about the inputs without asking.
func (l *loader) announce(ctx context.Context, env *step.Env, t *table, sources []source) error {
	const most = 10
	titled := 0
	for _, s := range sources {
		if s.Dialect.Skipped > 0 && l.SkipRows == nil {
			if titled++; titled <= most {
				env.Log.InfoContext(ctx, fmt.Sprintf("%s: passing over %d lines above the header", s.Input.Location, s.Dialect.Skipped))
			}
		}
	}
	if titled > most {
		env.Log.InfoContext(ctx, fmt.Sprintf("passing over lines above the header in %d more files", titled-most))
	}
	d := newDecoder(&l.Spec, t)
	for _, c := range t.columns {
		given := func(s source) bool {
			return slices.ContainsFunc(s.keys, func(key string) bool { return fold(key) == fold(c.Name) && d.route(key, key).computed })
		}
		if c.Generated && slices.ContainsFunc(sources, given) {
			env.Log.InfoContext(ctx, fmt.Sprintf("the column %q is generated: Postgres computes it, and the input's values are not used", c.Name))
		}
	}
	for i, p := range d.paths {
		has := func(s source) bool {
			return len(s.keys) == 0 || slices.ContainsFunc(s.keys, func(key string) bool { return fold(key) == fold(p[0].name) })
		}
		if p != nil && !slices.ContainsFunc(sources, has) {
			env.Log.WarnContext(ctx, fmt.Sprintf("the first records have no %q, from which the column %q is mapped", p[0].name, d.mapped[i]))
		} else if leadsNowhere(d.mapped[i], sources) {
			env.Log.WarnContext(ctx, fmt.Sprintf("the first records have nothing at %s, from which the column %q is mapped", l.Columns[d.mapped[i]], d.mapped[i]))
		}
	}
	for _, s := range sources {
		for _, name := range s.zoneless {
			zoned := func(p pick) bool { return p.slot >= 0 && t.columns[p.slot].kind == kindTimestampTZ }
			if l.TimeZone == "" && slices.ContainsFunc(d.route(name, name).picks, zoned) {
				zone, err := value[string](ctx, env.DB, `SELECT current_setting('TimeZone')`)
				env.Log.InfoContext(ctx, fmt.Sprintf("times in %q name no zone, and are taken as %s, the database's; --time-zone names another", name, zone))
				return err
			}
		}
	}
	return nil
}

// leadsNowhere reports whether the path of a column was tried on the first records, and found nothing.
func leadsNowhere(column string, sources []source) (tried bool) {
	for _, s := range sources {
		reached, met := s.reached[column]
		if tried = tried || met; reached {
			return false
		}
	}
	return tried
}
