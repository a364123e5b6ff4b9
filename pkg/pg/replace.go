package pg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgfamily"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Table is a table that [Replace] creates and fills.
type Table struct {
	// Schema and Name are taken letter for letter. A schema that does not exist is
	// created; with none, the search path decides.
	Schema, Name string
	// Columns is what goes between the parentheses of CREATE TABLE. With none, the
	// table may be anyone's, and keeps its whole definition; if it is missing, a step
	// must add the columns.
	Columns string
	// Maker is the job that may replace the table, if that is not the running one.
	// It lets two jobs share a table.
	Maker string
}

// Replace runs steps with each table's name leading to an empty staging table,
// and then publishes them all in one transaction. Until then, and if a step
// fails, readers see the old rows.
//
// It redefines only tables that the same job created, and replaces none by one of less than
// half the rows unless the run allows shrinking. Views, grants, indexes and
// foreign keys that others have added stay as they are.
//
// tables runs on the manager, several times in a run, and must name the same tables each time.
func Replace[P any](tables func(ctx context.Context, env *step.Env, params P) ([]Table, error), steps ...step.Step[P]) step.Step[P] {
	output := replacement(flow.Typed(func(ctx context.Context, env *flow.Env, params P) ([]Table, error) {
		return tables(ctx, (*step.Env)(env), params)
	}))
	return step.Step[P]{Ref: flow.Ref{Node: &flow.Node{Kind: flow.Staged, Output: output, Children: []*flow.Node{job.Seq(steps...).Node}}}}
}

// replacement is the flow.Output of Replace.
type replacement func(context.Context, *flow.Env, flow.JSON) ([]Table, error)

// destination is a Table with its place settled.
type destination struct {
	Table
	schema  string
	sqlName string // with its schema, quoted only where it must be
	stamp   string // the comment by which we know a table of ours
}

func (r replacement) destinations(ctx context.Context, env *flow.Env, db querier, params flow.JSON) ([]destination, error) {
	tables, err := r(ctx, env, params)
	if err != nil {
		return nil, err
	}
	found := make([]destination, len(tables))
	for i, table := range tables {
		if max(len(table.Schema), len(table.Name)) > 63 {
			return nil, fmt.Errorf("the name %s is too long: Postgres allows 63 bytes for each part", Name(table.Schema, table.Name))
		}
		d := destination{Table: table, stamp: "Made by the Windrow job " + cmp.Or(table.Maker, env.Job) + "."}
		err := db.QueryRow(ctx, `
			SELECT name, format('%I.%I', name, $2::text) FROM coalesce(
				nullif($1, ''),
				(SELECT nspname FROM pg_namespace n JOIN pg_class c ON n.oid = relnamespace WHERE c.oid = to_regclass(quote_ident($2))),
				current_schema(), 'public') AS name`, table.Schema, table.Name).Scan(&d.schema, &d.sqlName)
		if err != nil {
			return nil, flow.FromDB(err)
		}
		found[i] = d
	}
	return found, nil
}

func (r replacement) Targets(ctx context.Context, env *flow.Env, params flow.JSON) ([]string, error) {
	destinations, err := r.destinations(ctx, env, env.DB, params)
	targets := make([]string, len(destinations))
	for i, d := range destinations {
		targets[i] = flow.TableTarget + d.sqlName
	}
	return targets, err
}

func (r replacement) Admit(ctx context.Context, env *flow.Env, params flow.JSON) error {
	destinations, err := r.destinations(ctx, env, env.DB, params)
	if err != nil {
		return err
	}
	for _, d := range destinations {
		var allowed bool
		err := env.DB.QueryRow(ctx, `
			SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
				has_database_privilege(current_database(), 'CREATE'))`, d.schema).Scan(&allowed)
		if err != nil {
			return flow.FromDB(err)
		}
		if !allowed {
			return step.Hint(fmt.Errorf("this database role may not create the table %s", d.sqlName),
				"name a schema in which it has the CREATE privilege")
		}
		if _, err := d.existing(ctx, env.DB); err != nil {
			return err
		}
	}
	return nil
}

// existing returns the table that d would replace, if there is one and it may.
func (d destination) existing(ctx context.Context, db querier) (*relation, error) {
	old, err := lookUp(ctx, db, d.sqlName)
	if errors.Is(err, errNoTable) {
		return nil, nil //nolint:nilnil // having nothing to replace is no error
	} else if err != nil {
		return nil, err
	}
	var comment string
	var cascading []string
	err = db.QueryRow(ctx, `
		SELECT coalesce(obj_description($1::text::regclass, 'pg_class'), ''), ARRAY(
			`+pgfamily.With+` SELECT format('%I on %s', conname, conrelid::regclass) FROM pg_constraint
			WHERE confrelid IN (TABLE family) AND conrelid NOT IN (TABLE family) AND confdeltype <> 'a' ORDER BY oid)`, old.name).Scan(&comment, &cascading)
	switch {
	case err != nil:
		return nil, flow.FromDB(err)
	case d.Columns != "" && !strings.Contains(comment, d.stamp):
		return nil, step.Hint(fmt.Errorf("table %s exists, and this job did not create it", d.sqlName),
			fmt.Sprintf("load into another schema, or rename the table; to let the job replace it: COMMENT ON TABLE %s IS '%s'", d.sqlName, d.stamp))
	case len(cascading) > 0:
		return nil, step.Hint(fmt.Errorf("replacing the rows of %s would set off the ON DELETE action of the foreign key %s", d.sqlName, cascading[0]),
			"make that key ON DELETE NO ACTION")
	}
	return &old, nil
}

func (r replacement) Stage(ctx context.Context, env *flow.Env, tx pgx.Tx, params flow.JSON) ([]flow.Stage, error) {
	destinations, err := r.destinations(ctx, env, tx, params)
	if err != nil {
		return nil, err
	}
	stages := make([]flow.Stage, len(destinations))
	for i, d := range destinations {
		if err := ensureSchema(ctx, tx, d.schema); err != nil {
			return nil, err
		}
		// Logged, because an unlogged table loses its rows in a crash that the
		// checkpoints survive. Rows stay uncompressed for as long as they fit a
		// page: that costs about 5% more disk, and saves far more time.
		name := Name(d.schema, stagingName(env, d))
		columns, err := d.stagingColumns(ctx, tx)
		if err == nil {
			_, err = tx.Exec(ctx, fmt.Sprintf(`CREATE TABLE %s (%s) WITH (toast_tuple_target = 8160, autovacuum_enabled = false)`, name, columns))
		}
		if err != nil {
			return nil, fmt.Errorf("create the staging table for %s: %w", d.sqlName, err)
		}
		staging, err := lookUp(ctx, tx, name)
		if err != nil {
			return nil, err
		}
		if d.Columns == "" {
			err = d.adaptCopy(ctx, tx, staging)
		} else {
			err = preferLZ4(ctx, tx, staging)
		}
		if err != nil {
			return nil, err
		}
		stages[i] = flow.Stage{
			Kind: flow.StageTable, Location: staging.name, Mark: staging.mark,
			Names: []string{d.Name, Name(d.Schema, d.Name), d.schema + "." + d.Name, d.sqlName},
		}
	}
	return stages, nil
}

// preferLZ4 has the values that do not fit a page compressed several times faster
// than by default, if the server was built for it.
func preferLZ4(ctx context.Context, tx pgx.Tx, table relation) error {
	changes, err := collect[string](ctx, tx, `
		SELECT format('ALTER %I SET COMPRESSION lz4', attname) FROM pg_attribute
		WHERE attrelid = $1 AND attstorage = 'x' AND attcompression = ''
			AND (SELECT 'lz4' = ANY(enumvals) FROM pg_settings WHERE name = 'default_toast_compression')`, table.oid)
	if err == nil && len(changes) > 0 {
		_, err = tx.Exec(ctx, "ALTER TABLE "+table.name+" "+strings.Join(changes, ", "))
	}
	return err
}

// stagingName is short enough for the names of its indexes to begin with all of it.
func stagingName(env *flow.Env, d destination) string {
	return fmt.Sprintf("windrow_%s_%08x", env.Engine.Stamp, crc32.ChecksumIEEE([]byte(d.Name)))
}

// ensureSchema creates a schema only if it is missing, which a role that may not
// create schemas needs. The lock keeps two runs from creating it at once.
func ensureSchema(ctx context.Context, tx pgx.Tx, schema string) error {
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('windrow schema'), hashtext($1))`, schema); err != nil {
		return err
	}
	found, err := collect[uint32](ctx, tx, `SELECT oid FROM pg_namespace WHERE nspname = $1`, schema)
	if err == nil && len(found) == 0 {
		_, err = tx.Exec(ctx, "CREATE SCHEMA "+quote(schema))
	}
	return err
}

func (replacement) Intact(ctx context.Context, _ *flow.Env, tx pgx.Tx, stages []flow.Stage) (bool, error) {
	for _, stage := range stages {
		now, err := lookUp(ctx, tx, stage.Location)
		if err != nil && !errors.Is(err, errNoTable) {
			return false, err
		}
		if now.mark != stage.Mark {
			return false, nil
		}
	}
	return true, nil
}
