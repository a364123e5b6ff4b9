package load

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

// method is how rows reach the table.
type method string

const (
	direct  method = "" // chunk by chunk, with no staging
	create  method = "create"
	atomic  method = "atomic"
	replace method = "replace"
	upsert  method = "upsert"
)

// The columns that staging adds.
const (
	atColumn  = "windrow_at"  // the position of the record
	hasColumn = "windrow_has" // for each column, whether the record had it
)

// staging is what was settled when a staging table was made. It is the stage's mark.
type staging struct {
	Method     method  `json:"method"`
	Mark       string  `json:"mark"`       // of pg.Replace
	Signature  string  `json:"signature"`  // of what the staged rows were checked against
	Positioned bool    `json:"positioned"` // it has atColumn
	Probes     []probe `json:"probes,omitempty"`

	location string
}

func stagingOf(env *step.Env, table string) (staging, error) {
	stage, ok := env.Engine.Staged(flow.StageTable, table)
	if !ok {
		return staging{}, nil
	}
	s, _, err := unwrap(stage)
	return s, err
}

// unwrap returns what a stage says, and the stage as pg.Replace made it.
func unwrap(stage flow.Stage) (staging, []flow.Stage, error) {
	s, err := flow.Decode[staging](flow.JSON(stage.Mark))
	s.location, stage.Mark = stage.Location, s.Mark
	return s, []flow.Stage{stage}, err
}

// replacing is the output of pg.Replace for a table, on which every staged method builds.
func replacing(name tableName, columns string) flow.Output {
	return pg.Replace(func(context.Context, *step.Env, flow.JSON) ([]pg.Table, error) {
		return []pg.Table{{Schema: name.schema, Name: name.name, Columns: columns, Maker: "load"}}, nil
	}).Node.Output
}

// creating publishes a table that was missing. With columns of its own, pg.Replace
// leaves alone a table that someone else has made meanwhile.
func creating(name tableName) flow.Output { return replacing(name, "as staged") }

// signature changes with the definition of the table, and with the way of reading values.
func (l *loader) signature(ctx context.Context, db querier, name tableName) (string, error) {
	return value[string](ctx, db, `
		SELECT md5(ROW($2::text,
			ARRAY(SELECT ROW(attname, atttypid, atttypmod, attnotnull, atthasdef) FROM pg_attribute WHERE attrelid = t AND attnum > 0 ORDER BY attnum),
			ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = t ORDER BY 1),
			ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = t AND indisunique ORDER BY 1),
			ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = t ORDER BY 1))::text)
		FROM to_regclass($1) AS t`, name.sql, fmt.Sprint(l.DateOrder, l.FirstYear, l.Decimal, l.Round, l.Ignore, l.IgnoreExtra))
}

// stage makes the staging table. t is nil if the table is missing.
func (l *loader) stage(ctx context.Context, env *flow.Env, tx pgx.Tx, name tableName, t *table, how method) ([]flow.Stage, error) {
	s := staging{Method: how}
	var columns []string
	var err error
	if t != nil {
		if s.Probes, err = probes(ctx, tx, t, how, l.keyNames(t)); err != nil {
			return nil, err
		}
		for _, c := range t.columns {
			if how == upsert && !c.Generated { // with no defaults: most records may be for rows that exist
				columns = append(columns, quote(c.Name)+" "+c.Type+c.Collation)
			}
		}
	}
	place := name
	if l.DryRun && t == nil {
		if exists, err := value[bool](ctx, tx, `SELECT to_regnamespace(quote_ident($1)) IS NOT NULL`, name.schema); err != nil {
			return nil, err
		} else if !exists { // and must stay so
			place = tableName{name: "windrow dry run"}
		}
	}
	stages, err := replacing(place, strings.Join(columns, ", ")).Stage(ctx, env, tx, nil)
	if err != nil {
		return nil, err
	}
	stage := &stages[0]
	stage.Names = []string{name.sql}
	var statements []string
	if l.DryRun && (how == atomic || how == replace) {
		if statements, err = spareSequences(ctx, tx, t, stage.Location); err != nil {
			return nil, err
		}
	}
	if s.Positioned = l.Mode == Upsert || len(s.Probes) > 0; s.Positioned {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s ADD %s bigint, ADD %s text", stage.Location, atColumn, hasColumn))
	}
	if s.Positioned { // or a publication of all tables would forbid deleting from it
		statements = append(statements, "ALTER TABLE "+stage.Location+" REPLICA IDENTITY FULL")
	}
	if len(s.Probes) > 0 {
		statements = append(statements, fmt.Sprintf("CREATE INDEX ON %s (%s)", stage.Location, atColumn))
	}
	if _, err := tx.Exec(ctx, strings.Join(statements, "; ")); err != nil {
		return nil, err
	}
	if s.Signature, err = l.signature(ctx, tx, name); err != nil {
		return nil, err
	}
	s.Mark = stage.Mark
	stage.Mark, stage.Adds = asJSON(s), l.DryRun || how == atomic || how == upsert
	return stages, nil
}

// spareSequences has a dry run number its rows from sequences that go with the
// staging table, and from far above the numbers that the table is likely to hold.
func spareSequences(ctx context.Context, db querier, t *table, staging string) (statements []string, err error) {
	for i, c := range t.columns {
		if c.Sequence && c.kind == kindInteger {
			name, err := value[string](ctx, db, `SELECT format('%s.%I', relnamespace::regnamespace, relname || '_' || $2::int) FROM pg_class WHERE oid = $1::text::regclass`, staging, i)
			if err != nil {
				return nil, err
			}
			statements = append(statements, fmt.Sprintf("CREATE SEQUENCE %[1]s AS %[5]s INCREMENT -1 MINVALUE 1 MAXVALUE %[6]d OWNED BY %[2]s.%[3]s; ALTER TABLE %[2]s ALTER %[3]s SET DEFAULT nextval('%[4]s')",
				name, staging, quote(c.Name), strings.ReplaceAll(name, "'", "''"), c.Base, map[string]int64{"int2": math.MaxInt16, "int4": math.MaxInt32, "int8": math.MaxInt64}[c.Base]))
		}
	}
	return statements, nil
}

// keyNames returns the key as the table spells it. fit has found its columns.
func (l *loader) keyNames(t *table) (names []string) {
	keys, _ := t.keys(l.Key)
	for _, key := range keys {
		names = append(names, t.columns[key].Name)
	}
	return names
}
