package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// probe finds the staged rows that would break a constraint which staging cannot
// have. A real foreign key there would lock the table that it refers to.
type probe struct {
	Broken  string   `json:"broken"` // a condition on the staged row s
	Columns []string `json:"columns"`
	Reason  string   `json:"reason"`
}

// weed removes those of rows, which have just been staged, that the table itself would refuse.
// It returns them in order.
func (s staging) weed(ctx context.Context, tx pgx.Tx, rows []row) (refused []step.Refusal, err error) {
	for _, p := range s.Probes {
		var at int64
		var values string
		// Planned each time, since the staging table grows from nothing. ForEachRow reports the error.
		found, _ := tx.Query(ctx, fmt.Sprintf(`DELETE FROM %s s WHERE %s BETWEEN $1::bigint AND $2::bigint AND %s RETURNING %[2]s, left(ROW(%[4]s)::text, 200)`,
			s.location, atColumn, p.Broken, each(p.Columns, "s.%[1]s", ", ")), pgx.QueryExecModeExec, rows[0].position, rows[len(rows)-1].position)
		_, err := pgx.ForEachRow(found, []any{&at, &values}, func() error {
			i, ours := slices.BinarySearchFunc(rows, at, func(r row, at int64) int { return cmp.Compare(r.position, at) })
			if !ours {
				return fmt.Errorf("the staged row at position %d is not of this chunk", at)
			}
			refused = append(refused, step.Refusal{Index: i, Err: step.Reject(errors.New(p.Reason + ": " + values))})
			return nil
		})
		if isDataError(err) {
			return nil, step.Reject(err)
		} else if err != nil {
			return nil, flow.FromDB(err)
		}
	}
	slices.SortFunc(refused, func(a, b step.Refusal) int { return a.Index - b.Index })
	return refused, nil
}

// each formats every name, quoted, and joins the results.
func each(names []string, format, separator string) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = fmt.Sprintf(format, quote(name))
	}
	return strings.Join(parts, separator)
}

func isDataError(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (strings.HasPrefix(pgErr.Code, "22") || strings.HasPrefix(pgErr.Code, "23"))
}

// rule is a constraint of the table, as the catalog has it.
type rule struct {
	Kind    string // as in pg_constraint, and "p" for the bounds of partitions
	Name    string
	Columns []string
	Text    string // a condition; of a foreign key, one that holds if the row is found
}

const rulesQuery = `
	WITH names AS (SELECT attnum, attname::text FROM pg_attribute WHERE attrelid = $1::text::regclass)
	SELECT contype::text, conname::text, ARRAY(SELECT attname FROM names WHERE attnum = ANY(conkey)),
		coalesce(pg_get_expr(conbin, conrelid), (
			SELECT format('EXISTS (SELECT FROM %s t WHERE %s)', confrelid::regclass, string_agg(format('t.%I = s.%I', theirs.attname, ours.attname), ' AND '))
			FROM unnest(conkey, confkey) AS k(own, other) JOIN names ours ON ours.attnum = own
			JOIN pg_attribute theirs ON attrelid = confrelid AND theirs.attnum = other))
	FROM pg_constraint WHERE conrelid = $1::text::regclass AND conparentid = 0 AND (contype = 'c' OR
		contype = 'f' AND confrelid <> conrelid AND has_table_privilege(confrelid, 'SELECT') AND NOT row_security_active(confrelid))
	UNION ALL
	SELECT 'u', relname::text, ARRAY(SELECT attname FROM names WHERE attnum = ANY((indkey::int2[])[:indnkeyatts - 1])), ''
	FROM pg_index JOIN pg_class ON oid = indexrelid
	WHERE indrelid = $1::text::regclass AND indisunique AND indexprs IS NULL AND indpred IS NULL AND has_table_privilege(indrelid, 'SELECT')
	UNION ALL
	SELECT 'p', '', ARRAY(SELECT attname FROM names WHERE attnum = ANY(partattrs::int2[])),
		coalesce((SELECT string_agg('(' || coalesce(pg_get_partition_constraintdef(relid), 'true') || ')', ' OR ') FROM pg_partition_tree(partrelid) WHERE isleaf), 'false')
	FROM pg_partitioned_table WHERE partrelid = $1::text::regclass
	ORDER BY 1, 2`

// probes returns what has to be checked beyond the constraints of the staging table.
func probes(ctx context.Context, db querier, t *table, how method, keys []string) ([]probe, error) {
	if t.mended {
		return nil, nil
	}
	rules, err := query(ctx, db, pgx.RowToStructByPos[rule], rulesQuery, t.name)
	var found []probe
	sameKey := each(keys, "t.%[1]s = s.%[1]s", " AND ")
	for _, r := range rules {
		p := probe{Columns: r.Columns}
		switch {
		case how == upsert && slices.ContainsFunc(r.Columns, func(name string) bool { return t.byName(name, false) < 0 }):
			continue // a generated column, which this staging table lacks
		case r.Kind == "f":
			p.Broken = each(r.Columns, "s.%s IS NOT NULL", " AND ") + " AND NOT " + r.Text
			p.Reason = fmt.Sprintf("it violates foreign key constraint %q, as no row has its %s", r.Name, listed(r.Columns))
		case r.Kind == "p":
			p.Broken, p.Reason = "("+r.Text+") IS NOT TRUE", fmt.Sprintf("no partition of %s is for its %s", t.name, listed(r.Columns))
		case r.Kind == "c" && how == upsert:
			p.Broken, p.Reason = "NOT ("+r.Text+")", fmt.Sprintf("it violates check constraint %q", r.Name)
		case r.Kind == "u" && how != replace:
			same := each(r.Columns, "t.%[1]s = s.%[1]s", " AND ")
			if how == upsert {
				if !slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(r.Columns, key) }) {
					continue // a row with these values has this key
				}
				same += " AND (" + sameKey + ") IS NOT TRUE"
			}
			p.Broken = fmt.Sprintf("EXISTS (SELECT FROM %s t WHERE %s)", t.name, same)
			p.Reason = fmt.Sprintf("it violates unique constraint %q, as a row of the table has its %s", r.Name, listed(r.Columns))
		default:
			continue
		}
		if how == upsert { // what a record lacks is not known yet
			for _, name := range r.Columns {
				p.Broken += " AND " + has(t.find(name))
			}
		}
		found = append(found, p)
	}
	for i, c := range t.columns {
		if how == upsert && c.NotNull && c.Default == "" && !slices.Contains(keys, c.Name) {
			found = append(found, probe{
				Broken:  fmt.Sprintf("NOT %s AND NOT EXISTS (SELECT FROM %s t WHERE %s)", has(i), t.name, sameKey),
				Columns: keys, Reason: fmt.Sprintf("column %q: it cannot be NULL, and the record has nothing for it and a new key", c.Name),
			})
		}
	}
	return found, err
}

// has is the condition that the record of the staged row s had a value, or a NULL, for a column.
func has(slot int) string { return fmt.Sprintf("(substr(s.%s, %d, 1) = '1')", hasColumn, slot+1) }
