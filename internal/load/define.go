package load

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// planDefinition returns the statement that gives a missing table's staging its columns.
func (l *loader) planDefinition(ctx context.Context, env *step.Env, inputs Inputs) ([]string, error) {
	name, err := resolve(ctx, env.DB, l.Table)
	if err != nil {
		return nil, err
	}
	stage, err := stagingOf(env, name.sql)
	if err != nil {
		return nil, err
	}
	parts, err := l.findings().All(ctx, env)
	if err != nil {
		return nil, err
	}
	found := l.combine(parts)
	if len(found) == 0 {
		return nil, nil
	} else if len(found) > maxColumns {
		return nil, errTooWide()
	}
	t := &table{name: name.sql}
	for _, f := range found {
		t.columns = append(t.columns, column{Name: f.Name})
	}
	for column, given := range l.Types {
		i, err := t.lookUp(column)
		if err != nil {
			return nil, fmt.Errorf("a type is given for a column that the input lacks: %w", err)
		}
		t.columns[i].Type = given
	}
	var doubts []error
	var additions, names, types []string
	for i, f := range found {
		c := &t.columns[i]
		if c.Type == "" {
			var doubt *sighting
			var why string
			if c.Type, doubt, why = f.choose(); doubt != nil && len(doubts) < 20 {
				place := flow.Origin{Input: inputs.of(env)[doubt.File].Location, Unit: flow.UnitByte, Position: doubt.Offset}
				doubts = append(doubts, fmt.Errorf("column %q: %s: %q in %s", c.Name, why, doubt.Text, env.Engine.Place(ctx, place)))
			}
			// As numbers, the keys 1.1 and 1.10 would be one row.
			if c.Type == "numeric" && slices.ContainsFunc(l.Key, func(key string) bool { return t.find(key) == i }) {
				c.Type = "text"
			}
		}
		// The line end closes any comment in a type's name.
		additions = append(additions, "ADD "+quote(c.Name)+" "+c.Type+"\n")
		names, types = append(names, c.Name), append(types, c.Type)
	}
	if len(doubts) > 0 && !l.DryRun { // a dry run goes on, and lists all such values
		return nil, step.Hint(errors.Join(doubts...),
			"to keep a column as it is written, pass --type COLUMN=text; to set odd values aside, its type and --max-rejects N; if they stand for nothing, --null TEXT")
	}
	if !l.DryRun {
		shown, err := value[string](ctx, env.DB, `SELECT string_agg(format('%I %s', name, type), ', ' ORDER BY n)
			FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS c(name, type, n)`, names, types)
		if err != nil {
			return nil, err
		}
		env.Log.InfoContext(ctx, fmt.Sprintf("creating %s (%.2000s)", name.sql, shown))
	}
	return []string{"ALTER TABLE " + stage.location + " " + strings.Join(additions, ", ")}, nil
}

func runDefinition(ctx context.Context, _ *step.Env, tx pgx.Tx, statement string) error {
	_, err := tx.Exec(ctx, statement)
	return flow.FromDB(err)
}

// combine adds up what the partitions found, in the order of the input.
func (l *loader) combine(parts [][]finding) (all []finding) {
	var mapped []finding // which may never have been met
	for _, column := range slices.Sorted(maps.Keys(l.Columns)) {
		mapped = append(mapped, finding{Key: fold(column), Name: columnName(column)})
	}
	for _, f := range slices.Concat(append(parts, mapped)...) {
		i := slices.IndexFunc(all, func(other finding) bool { return other.Key == f.Key || other.Name == f.Name })
		if i < 0 {
			all = append(all, f)
			continue
		}
		for kind, seen := range f.Seen {
			if total := &all[i].Seen[kind]; total.Count == 0 {
				*total = seen
			} else {
				total.Count += seen.Count
			}
		}
	}
	return slices.DeleteFunc(all, func(f finding) bool { return f.Unnamed && f.count(0, classes-1) == 0 })
}

func (f *finding) count(from, to class) (n int64) {
	for _, seen := range f.Seen[from : to+1] {
		n += seen.Count
	}
	return n
}

// choose returns the type that keeps every value of a column. If it takes a person
// to say which is right, it returns the likely one, with the value that is in the way.
func (f *finding) choose() (name string, doubt *sighting, why string) {
	total := f.count(0, classes-1)
	have := func(kind class) bool { return f.Seen[kind].Count > 0 }
	from, to, what := classInteger, classOpenNumber, "numbers"
	switch {
	case total == 0 || have(classCode):
		return "text", nil, ""
	case have(classNested):
		return "jsonb", nil, ""
	case f.Seen[classBoolean].Count == total:
		return "boolean", nil, ""
	case f.Seen[classUUID].Count == total:
		return "uuid", nil, ""
	case f.count(classDate, classOpenDate) > f.count(from, to):
		if from, to, what, name = classDate, classOpenDate, "dates", "date"; have(classTimestampTZ) {
			name = "timestamptz"
		} else if have(classTimestamp) {
			name = "timestamp"
		}
	case have(classDecimal) || have(classOpenNumber):
		name = "numeric"
	default:
		name = "bigint"
	}
	fitting := f.count(from, to)
	switch odd := total - fitting; {
	case odd*10 > total && (odd > 1 || fitting < 3):
		return "text", nil, ""
	case have(to):
		return name, &f.Seen[to], f.Seen[to].Reason
	case odd > 0:
		for kind := range classes {
			if (kind < from || kind > to) && have(kind) {
				doubt = &f.Seen[kind]
			}
		}
		return name, doubt, fmt.Sprintf("all are %s (%s) but %d of %d, such as", what, name, odd, total)
	case name == "timestamptz" && f.count(classDate, classTimestamp) > 0:
		return "text", nil, "" // only some name their zone
	}
	return name, nil, ""
}
