package export

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/pkg/step"
)

// source is a table or a query as the database has it.
type source struct {
	From    string   `json:"from"` // what to select from, under the name source
	Columns []column `json:"columns"`
	// Order is the expressions that give the rows one order, whatever the plan. A
	// table that is read as it lies needs none.
	Order []string `json:"order,omitempty"`
	// Split is the start of Order, by whose values rows are shared out. It is one
	// column if that is Nullable.
	Split    []column `json:"split,omitempty"`
	Nullable bool     `json:"nullable,omitempty"`
	// Heaps is the tables that hold the rows; a view or a query has none.
	Heaps []uint32 `json:"heaps,omitempty"`
	// Files is where those lie, if rows are shared out by page. A rewrite changes it.
	Files []uint32 `json:"files,omitempty"`
}

type column struct {
	Name    string `json:"name"`
	OID     uint32 `json:"oid"` // of its type or, for a domain, of the type beneath
	Type    string `json:"type"`
	Element uint32 `json:"element,omitempty"` // the type of an array's elements, if commas part them
}

func (c column) sql() string { return "source." + pgx.Identifier{c.Name}.Sanitize() }

func (s source) equal(other source) bool { return reflect.DeepEqual(s, other) }
func (s source) byPage() bool            { return len(s.Files) > 0 }
func (s source) ordered() bool           { return len(s.Order) > 0 || s.byPage() }

// table is what the catalog says about a table or a view.
type table struct {
	name         string
	oid          uint32
	primaryKey   []string
	heaps, files []uint32
}

// queryEnd is what people type after a statement.
var queryEnd = regexp.MustCompile(`(;(\s|--[^\n'"$]*)*)+$`)

// describe looks the source up, and locks it for as long as tx lasts.
func (e export) describe(ctx context.Context, tx pgx.Tx) (s source, err error) {
	var t table
	if e.Table == "" {
		s.From = "(\n" + queryEnd.ReplaceAllString(e.Query, "") + "\n) AS source"
	} else {
		err := tx.QueryRow(ctx, `SELECT format('%s.%I', relnamespace::regnamespace, relname), oid FROM pg_class WHERE oid = to_regclass($1)`,
			e.Table).Scan(&t.name, &t.oid)
		if errors.Is(err, pgx.ErrNoRows) {
			return s, step.Hint(fmt.Errorf("table %s does not exist", e.Table), `name it as in SQL: orders, sales.orders or '"Orders"'`)
		} else if err != nil {
			return s, e.failed(err)
		}
		s.From = t.name + " AS source"
	}
	fields, err := e.lock(ctx, tx, s.From)
	if err != nil {
		return s, err
	}
	if s.Columns, err = e.describeColumns(ctx, tx, fields); err != nil {
		return s, err
	}
	if e.Table != "" {
		if err := t.describe(ctx, tx); err != nil {
			return s, e.failed(err)
		}
	}
	if err := e.arrange(&s, t); err != nil {
		return s, err
	}
	if s.Columns, err = e.choose(s.Columns); err != nil || len(e.Key) == 0 {
		return s, err
	}
	_, err = e.lock(ctx, tx, s.From+" ORDER BY "+strings.Join(s.Order, ", ")) // not every type can be sorted
	return s, err
}

// lock has the server plan a read of from, which locks all that it involves, and returns its columns.
func (e export) lock(ctx context.Context, tx pgx.Tx, from string) ([]pgconn.FieldDescription, error) {
	result := e.query(ctx, tx, "SELECT * FROM "+from+" LIMIT 0")
	fields := slices.Clone(result.FieldDescriptions())
	_, err := result.Close()
	return fields, e.failed(err)
}

// query runs sql, which can be only one statement, with the spec's arguments and then more.
func (e export) query(ctx context.Context, tx pgx.Tx, sql string, more ...string) *pgconn.ResultReader {
	return tx.Conn().PgConn().ExecParams(ctx, sql, e.arguments(more), nil, nil, nil)
}

// arguments returns the spec's and then more. None is nil, which would be NULL.
func (e export) arguments(more []string) [][]byte {
	return each(slices.Concat(e.Args, more), func(arg string) []byte { return append([]byte{}, arg...) })
}

func (e export) describeColumns(ctx context.Context, tx pgx.Tx, fields []pgconn.FieldDescription) ([]column, error) {
	if len(fields) == 0 {
		return nil, fmt.Errorf("%s has no columns", e.label())
	}
	var (
		names     []string
		types     []uint32
		modifiers []int32
	)
	for _, f := range fields {
		if slices.Contains(names, f.Name) {
			return nil, step.Hint(fmt.Errorf("%s has two columns named %q", e.label(), f.Name), "give one of them another name with AS")
		}
		names, types, modifiers = append(names, f.Name), append(types, f.DataTypeOID), append(modifiers, f.TypeModifier)
	}
	rows, _ := tx.Query(ctx, `
		SELECT c.name, c.type, format_type(c.type, c.modifier), coalesce((SELECT oid FROM pg_type WHERE typarray = c.type AND typdelim = ','), 0)
		FROM unnest($1::text[], $2::oid[], $3::int[]) WITH ORDINALITY c(name, type, modifier, n) ORDER BY n`,
		names, types, modifiers) // CollectRows reports the error
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[column])
	return columns, e.failed(err)
}

// describe finds no heaps if any rows lie elsewhere, and no primary key where
// tables that inherit from t could repeat it.
func (t *table) describe(ctx context.Context, tx pgx.Tx) error {
	return tx.QueryRow(ctx, `
		WITH RECURSIVE tree(oid) AS (SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid),
		family AS (SELECT oid, relkind, relfilenode FROM tree JOIN pg_class USING (oid)),
		heap AS (SELECT * FROM family WHERE relkind <> 'p' AND NOT EXISTS (SELECT FROM family WHERE relkind NOT IN ('r', 'm', 'p')))
		SELECT (SELECT array_agg(oid ORDER BY oid) FROM heap), (SELECT array_agg(relfilenode ORDER BY oid) FROM heap), (
			SELECT array_agg(attname::text ORDER BY n)
			FROM pg_constraint, unnest(conkey) WITH ORDINALITY k(attnum, n) JOIN pg_attribute a USING (attnum)
			WHERE conrelid = $1 AND contype = 'p' AND attrelid = $1
				AND NOT EXISTS (SELECT FROM family WHERE oid = $1 AND relkind = 'r' AND (SELECT count(*) FROM family) > 1))`,
		t.oid).Scan(&t.heaps, &t.files, &t.primaryKey)
}

// arrange settles how the rows of s are ordered and shared out.
func (e export) arrange(s *source, t table) error {
	s.Heaps = t.heaps
	var key []column
	for _, name := range slices.Concat(e.Key, t.primaryKey) { // the primary key breaks ties
		c, err := e.column(s.Columns, name)
		if err != nil {
			return err
		}
		if !slices.Contains(key, c) {
			key, s.Order = append(key, c), append(s.Order, c.sql())
		}
	}
	switch {
	case len(key) == 0:
		if s.Files = t.files; len(t.heaps) > 1 {
			s.Order = []string{"source.ctid", "source.tableoid"}
		}
	case len(key) == len(t.primaryKey):
		s.Split = key
	default:
		s.Split, s.Nullable = key[:1], true
		if len(t.primaryKey) == 0 {
			s.Order = append(s.Order, tieBreakers(s.Columns)...)
		}
	}
	return nil
}

// tieBreakers order any two rows that do not print alike.
func tieBreakers(columns []column) []string {
	order := make([]string, len(columns))
	for i, c := range columns {
		switch c.OID {
		case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.BoolOID, pgtype.UUIDOID, pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
			order[i] = c.sql()
		default: // may have no order, or equal values that differ, as 1.0 and 1.00 do
			order[i] = c.sql() + `::text COLLATE "C"`
		}
	}
	return order
}

// choose narrows all to the columns that the spec names, if it names any.
func (e export) choose(all []column) ([]column, error) {
	if len(e.Columns) == 0 {
		return all, nil
	}
	var chosen []column
	for _, name := range e.Columns {
		c, err := e.column(all, name)
		if err != nil {
			return nil, err
		}
		if slices.Contains(chosen, c) {
			return nil, fmt.Errorf("the column %q is named twice", name)
		}
		chosen = append(chosen, c)
	}
	return chosen, nil
}

// column finds one by its exact name or, as SQL would, by that name in lower case.
func (e export) column(columns []column, name string) (column, error) {
	for _, spelling := range []string{name, strings.ToLower(strings.TrimSpace(name))} {
		if i := slices.IndexFunc(columns, func(c column) bool { return c.Name == spelling }); i >= 0 {
			return columns[i], nil
		}
	}
	return column{}, step.Hint(fmt.Errorf("%s has no column %q", e.label(), name),
		"choose from "+strings.Join(each(columns, func(c column) string { return c.Name }), ", "))
}

func each[T, U any](items []T, fn func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = fn(item)
	}
	return mapped
}

// list is columns as a select list.
func list(columns []column) string { return strings.Join(each(columns, column.sql), ", ") }
