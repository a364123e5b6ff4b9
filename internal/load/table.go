package load

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// querier is a pool or a transaction.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

func query[T any](ctx context.Context, db querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, _ := db.Query(ctx, sql, args...) // CollectRows reports the error
	found, err := pgx.CollectRows(rows, scan)
	return found, flow.FromDB(err)
}

func value[T any](ctx context.Context, db querier, sql string, args ...any) (found T, err error) {
	err = db.QueryRow(ctx, sql, args...).Scan(&found)
	return found, flow.FromDB(err)
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// tableName is where a table is, or would be created.
type tableName struct {
	schema, name string
	sql          string // both, quoted where they must be
	exists       bool
}

const namePart = `("(?:[^"]|"")+"|[^".]+)`

var sqlName = regexp.MustCompile(`^(?:` + namePart + `\.)?` + namePart + `$`)

// resolve reads a name as SQL does. A shell takes quotes away, so if there is only
// a table with the capitals as typed, that one is meant.
func resolve(ctx context.Context, db querier, typed string) (t tableName, err error) {
	parts := sqlName.FindStringSubmatch(strings.TrimSpace(typed))
	if parts == nil {
		return t, step.Hint(fmt.Errorf("%q is not the name of a table", typed), `write it as in SQL: orders, sales.orders or '"Orders"'`)
	}
	var folded, exact [2]string
	for i, part := range parts[1:] {
		if folded[i], exact[i] = strings.ToLower(part), part; strings.HasPrefix(part, `"`) {
			exact[i] = strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
			folded[i] = exact[i]
		}
		if len(exact[i]) > maxName {
			return t, fmt.Errorf("the name %s is too long: Postgres allows %d bytes", part, maxName)
		}
	}
	err = db.QueryRow(ctx, `
		SELECT place, name, format('%I.%I', place, name), found IS NOT NULL
		FROM (VALUES (1, $1::text, $2::text), (2, $3, $4)) AS reading(n, schema, name),
			to_regclass(concat(quote_ident(nullif(schema, '')) || '.', quote_ident(name))) AS found,
			coalesce((SELECT nspname::text FROM pg_namespace s JOIN pg_class c ON s.oid = relnamespace WHERE c.oid = found),
				nullif(schema, ''), current_schema()::text, 'public') AS place
		ORDER BY found IS NULL, n LIMIT 1`, folded[0], folded[1], exact[0], exact[1]).Scan(&t.schema, &t.name, &t.sql, &t.exists)
	return t, flow.FromDB(err)
}

// table is the definition that records must fit.
type table struct {
	name    string
	columns []column
	// mended says that a trigger may change a row before the constraints see it.
	mended bool
	stage  staging // zero if rows go straight to the table
}

// column is a column of a table. Its exported fields come from the catalog.
type column struct {
	Name      string
	Type      string // as in a definition
	Collation string // a COLLATE clause, or empty
	NotNull   bool
	Default   string // an expression, or empty
	Sequence  bool   // the default draws from one
	Always    bool   // an identity that UPDATE cannot set
	Generated bool
	Base      string // the name of its type, under any domains
	Category  string
	Modifier  int
	Element   string   // the name of the type in an array
	Fields    []string // of a composite type

	kind  kind
	limit int // the most characters, or digits after the point
}

// destination describes the table that a step's rows are for.
func destination(ctx context.Context, env *step.Env, name string) (*table, error) {
	stage, err := stagingOf(env, name)
	if err != nil {
		return nil, err
	}
	described := name
	if stage.Method == create {
		described = stage.location
	}
	t, err := describe(ctx, env.DB, described)
	if err != nil {
		return nil, err
	}
	t.name, t.stage = name, stage
	return t, nil
}

func describe(ctx context.Context, db querier, name string) (*table, error) {
	t := &table{name: name}
	var err error
	t.mended, err = value[bool](ctx, db, `
		SELECT relkind = 'v' OR EXISTS (SELECT FROM pg_trigger WHERE tgtype & 3 = 3 AND tgtype & 4 > 0 AND tgenabled <> 'D'
			AND (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid))))
		FROM pg_class c WHERE oid = to_regclass($1)`, name)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, step.Hint(fmt.Errorf("table %s was dropped after this run began", name), "run the same command with --again")
	} else if err != nil {
		return nil, err
	}
	t.columns, err = query(ctx, db, pgx.RowToStructByPos[column], `
		WITH RECURSIVE typed AS (
			SELECT attnum, atttypid AS type, atttypmod AS modifier FROM pg_attribute
			WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
			UNION ALL SELECT attnum, typbasetype, typtypmod FROM typed JOIN pg_type ON oid = type AND typtype = 'd')
		SELECT attname::text, format_type(atttypid, atttypmod),
			CASE WHEN attcollation <> own.typcollation THEN ' COLLATE ' || attcollation::regcollation ELSE '' END, attnotnull,
			coalesce(expression, ''), coalesce(expression LIKE '%nextval(%', false), attidentity = 'a', attgenerated <> '',
			base.typname::text, base.typcategory::text, modifier, coalesce((SELECT typname::text FROM pg_type WHERE oid = base.typelem), ''),
			ARRAY(SELECT f.attname::text FROM pg_attribute f WHERE f.attrelid = base.typrelid AND f.attnum > 0 AND NOT f.attisdropped ORDER BY f.attnum)
		FROM pg_attribute a JOIN typed USING (attnum) JOIN pg_type base ON base.oid = type AND base.typtype <> 'd'
			JOIN pg_type own ON own.oid = atttypid
			LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum),
			coalesce(pg_get_expr(adbin, adrelid),
				CASE WHEN attidentity <> '' THEN format('nextval(%L)', pg_get_serial_sequence($1, attname)) END,
				pg_get_expr(own.typdefaultbin, 0)) AS expression
		WHERE attrelid = $1::text::regclass AND attname <> ALL($2) ORDER BY attnum`, name, []string{atColumn, hasColumn})
	for i := range t.columns {
		t.columns[i].classify()
	}
	return t, err
}

// find returns the index of the column that a name stands for, or -1. Case and
// surrounding spaces count only where they tell two columns apart.
func (t *table) find(name string) int {
	for _, exact := range []string{name, columnName(name)} {
		if i := slices.IndexFunc(t.columns, func(c column) bool { return c.Name == exact }); i >= 0 {
			return i
		}
	}
	folded := fold(name)
	return slices.IndexFunc(t.columns, func(c column) bool { return fold(c.Name) == folded })
}

// lookUp is find for a name that must be that of a column which can be written.
func (t *table) lookUp(name string) (int, error) {
	i := t.find(name)
	if i < 0 || t.columns[i].Generated {
		return i, step.Hint(fmt.Errorf("table %s has no column %q that can be written", t.name, name), "its columns are "+listed(t.names()))
	}
	return i, nil
}

// keys returns the indexes of the columns of a key.
func (t *table) keys(names []string) ([]int, error) {
	keys := make([]int, len(names))
	for i, name := range names {
		var err error
		if keys[i], err = t.lookUp(name); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// names lists the columns that can be written.
func (t *table) names() (names []string) {
	for _, c := range t.columns {
		if !c.Generated {
			names = append(names, c.Name)
		}
	}
	return names
}

const maxName = 63

// columnName is the name of the column that is created for an input's.
func columnName(name string) string {
	if name = strings.TrimSpace(name); len(name) > maxName {
		return strings.ToValidUTF8(name[:maxName], "")
	} else if name == "" {
		return "column"
	}
	switch name {
	case "tableoid", "xmin", "xmax", "cmin", "cmax", "ctid", atColumn, hasColumn: // taken by Postgres, or by staging
		return name + "_"
	}
	return name
}

func fold(name string) string { return columnName(strings.ToLower(columnName(name))) }

// listed words some names for a message.
func listed(names []string) string {
	const most = 20
	quoted := make([]string, min(len(names), most))
	for i := range quoted {
		quoted[i] = fmt.Sprintf("%q", names[i])
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}
