package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

func (l *loader) Targets(ctx context.Context, env *flow.Env, _ flow.JSON) ([]string, error) {
	name, err := resolve(ctx, env.DB, l.Table)
	if l.DryRun {
		return nil, err
	}
	return []string{flow.TableTarget + name.sql}, err
}

func (l *loader) method(name tableName) method {
	switch {
	case !name.exists:
		return create
	case l.Mode == Replace:
		return replace
	case l.Mode == Upsert:
		return upsert
	case l.Atomic || l.DryRun:
		return atomic
	}
	return direct
}

func (l *loader) Admit(ctx context.Context, env *flow.Env, params flow.JSON) error {
	name, err := resolve(ctx, env.DB, l.Table)
	if err != nil {
		return err
	}
	if err := l.checkOptions(ctx, env.DB); err != nil {
		return err
	}
	inputs, err := l.inputs(params)
	if err != nil {
		return err
	}
	sources, err := l.survey(ctx, (*step.Env)(env), inputs)
	if err != nil {
		return err
	}
	if how := l.method(name); how == create || how == replace {
		if err := replacing(name, "").Admit(ctx, env, nil); err != nil || how == create {
			return err
		}
	}
	t, err := describe(ctx, env.DB, name.sql)
	if err != nil {
		return err
	}
	if err := l.fit(t, sources); err != nil {
		return err
	}
	_, err = l.checkEmpty(ctx, env.DB, name)
	return err
}

// checkOptions has the server judge the names of types and of the time zone.
func (l *loader) checkOptions(ctx context.Context, db querier) error {
	for column, name := range l.Types {
		if _, err := value[uint32](ctx, db, `SELECT $1::text::regtype::oid`, name); err != nil {
			return fmt.Errorf("the type of column %q: %w", column, err)
		}
	}
	if l.TimeZone == "" {
		return nil
	}
	// Only names: to Postgres a zone such as +02 lies west of Greenwich.
	known, err := value[bool](ctx, db, `SELECT EXISTS (SELECT FROM pg_timezone_names WHERE lower(name) = lower($1))`, l.TimeZone)
	if err == nil && !known {
		return step.Hint(fmt.Errorf("%q is not a time zone", l.TimeZone), "give its name, such as UTC or Europe/Berlin")
	}
	return err
}

// checkEmpty refuses a table that holds rows, unless a mode says what to do with them.
func (l *loader) checkEmpty(ctx context.Context, db querier, name tableName) (empty bool, err error) {
	visible, err := value[bool](ctx, db, `SELECT has_any_column_privilege($1, 'SELECT') AND NOT row_security_active($1)`, name.sql)
	if visible {
		empty, err = value[bool](ctx, db, `SELECT NOT EXISTS (SELECT FROM `+name.sql+`)`)
	}
	if err != nil || empty || l.Mode != "" || l.DryRun {
		return empty, err
	}
	problem := fmt.Errorf("table %s already holds rows", name.sql)
	if !visible {
		problem = fmt.Errorf("table %s may hold rows that this role cannot see", name.sql)
	}
	return false, flow.Mark(step.Hint(problem, "say what becomes of them: --mode append, --mode replace, or --mode upsert --key COLUMN"), flow.ErrOccupied)
}

func (l *loader) Stage(ctx context.Context, env *flow.Env, tx pgx.Tx, _ flow.JSON) ([]flow.Stage, error) {
	name, err := resolve(ctx, tx, l.Table)
	if err != nil {
		return nil, err
	}
	how := l.method(name)
	if how == create {
		return l.stage(ctx, env, tx, name, nil, how)
	}
	t, err := describe(ctx, tx, name.sql)
	if err != nil {
		return nil, err
	}
	if err := l.fit(t, nil); err != nil {
		return nil, err
	}
	switch empty, err := l.checkEmpty(ctx, tx, name); {
	case err != nil:
		return nil, err
	case how != direct:
		return l.stage(ctx, env, tx, name, t, how)
	case empty:
		if err := noteEmpty(ctx, env, tx, l.name, name.sql); err != nil {
			return nil, err
		}
	}
	return nil, l.keepReading(ctx, env, tx)
}

// keepReading refuses to append the rest of the records by another rule than the first.
func (l *loader) keepReading(ctx context.Context, env *flow.Env, tx pgx.Tx) error {
	ignored, err := l.ignoredColumns(ctx, tx)
	if err != nil {
		return err
	}
	for _, option := range [][2]string{{"--date-order", l.DateOrder}, {"--first-year", strconv.Itoa(l.FirstYear)}, {"--ignore", ignored}} {
		key, now := l.name+"/"+option[0], option[1]
		if now == "" || now == "0" {
			continue
		}
		before, err := env.Engine.Note(ctx, key)
		if before != "" && before != now {
			return step.Hint(fmt.Errorf("this run began with %s %s, and cannot go on with %s", option[0], before, now),
				"to start over, add --again; unless the table was empty, first remove the rows that the run has added")
		}
		if err = errors.Join(err, env.Engine.SetNote(ctx, tx, key, now)); err != nil {
			return err
		}
	}
	return nil
}

// ignoredColumns words the ignored input columns that the table could have taken.
func (l *loader) ignoredColumns(ctx context.Context, db querier) (string, error) {
	const none = "for no column of the table"
	if len(l.Ignore) == 0 {
		return none, nil
	}
	name, err := resolve(ctx, db, l.Table)
	if err != nil || !name.exists {
		return none, err
	}
	t, err := describe(ctx, db, name.sql)
	if err != nil {
		return "", err
	}
	ignored := slices.DeleteFunc(t.names(), func(column string) bool {
		return !slices.ContainsFunc(l.Ignore, func(name string) bool { return fold(name) == fold(column) })
	})
	return cmp.Or(strings.Join(ignored, ","), none), nil
}

func (l *loader) Intact(ctx context.Context, env *flow.Env, tx pgx.Tx, stages []flow.Stage) (bool, error) {
	if len(stages) == 0 {
		return true, l.keepReading(ctx, env, tx)
	}
	s, inner, err := unwrap(stages[0])
	if err != nil {
		return false, err
	}
	name, err := resolve(ctx, tx, l.Table)
	if err != nil {
		return false, err
	}
	if signature, err := l.signature(ctx, tx, name); signature != s.Signature || err != nil {
		return false, err
	}
	return replacing(name, "").Intact(ctx, env, tx, inner)
}

func (l *loader) Publish(ctx context.Context, env *flow.Env, tx pgx.Tx, _ flow.JSON, stages []flow.Stage) error {
	if len(stages) == 0 {
		return nil
	}
	s, inner, err := unwrap(stages[0])
	if err != nil {
		return err
	}
	name, err := resolve(ctx, tx, l.Table)
	if err != nil {
		return err
	}
	t, err := destination(ctx, (*step.Env)(env), name.sql)
	if err != nil {
		return err
	}
	switch {
	case l.DryRun:
		return env.Engine.SetNote(ctx, tx, previewNote(l.name), asJSON(previewOf(t)))
	case s.Method == create && len(t.columns) == 0:
		env.Log.WarnContext(ctx, fmt.Sprintf("the input has no columns, so the table %s was not created", name.sql))
		return nil
	case s.Method == create && l.Mode == Upsert:
		if err = l.keepLast(ctx, env, tx, t); err == nil {
			err = creating(name).Publish(ctx, env, tx, nil, inner)
		}
	case s.Method == create:
		err = creating(name).Publish(ctx, env, tx, nil, inner)
	case s.Method == replace:
		err = replacing(name, "").Publish(ctx, env, tx, nil, inner)
	case s.Method == upsert:
		err = l.merge(ctx, env, tx, t)
	default:
		err = appendAll(ctx, tx, t)
	}
	return explain(err, name.sql)
}
