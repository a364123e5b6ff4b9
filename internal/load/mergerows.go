package load

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgfamily"
	"github.com/windrow-batch/windrow/pkg/step"
)

// merger holds the parts of the SQL that applies staged rows s, one for each key, to the table t.
type merger struct {
	table, staging   string
	sameKey, differs string // conditions
	set              string // empty if there is nothing to update
	columns, values  string // of a new row
	numbered         bool   // a new row may draw from a sequence
}

func mergeRows(ctx context.Context, tx pgx.Tx, t *table, keys []string) (merged flow.Merged, err error) {
	if _, err := tx.Exec(ctx, fmt.Sprintf("SET LOCAL default_statistics_target = 10; ANALYZE %s (%s)", t.stage.location, each(keys, "%s", ", "))); err != nil {
		return merged, err
	}
	m, err := newMerger(ctx, tx, t, keys)
	if err != nil {
		return merged, err
	}
	plain, err := value[bool](ctx, tx, mergesPlainly, t.name, keys)
	if err != nil {
		return merged, err
	}
	var dropped int64
	if plain && !m.numbered {
		merged, err = m.inOnePass(ctx, tx)
	} else {
		merged, dropped, err = m.inOrder(ctx, tx)
	}
	if err != nil {
		return merged, err
	}
	return merged, settle(ctx, tx, t, dropped)
}

func newMerger(ctx context.Context, tx pgx.Tx, t *table, keys []string) (merger, error) {
	m := merger{table: t.name, staging: t.stage.location, sameKey: each(keys, "t.%[1]s = s.%[1]s", " AND ")}
	var some, all string // which columns any record has, and which every one
	err := tx.QueryRow(ctx, fmt.Sprintf(`SELECT bit_or(has::varbit)::text, bit_and(has::varbit)::text FROM (SELECT DISTINCT %s FROM %s) AS masks(has)`,
		hasColumn, m.staging)).Scan(&some, &all)
	if err != nil {
		return m, err
	}
	var inserted, insertValues, updated, updateValues []string
	for i, c := range t.columns {
		m.numbered = m.numbered || c.Sequence && all[i] == '0'
		if some[i] == '0' {
			continue
		}
		or := func(otherwise string) string {
			if all[i] == '1' {
				return "s." + quote(c.Name)
			}
			return fmt.Sprintf("CASE WHEN %s THEN s.%s ELSE (%s)::%s END", has(i), quote(c.Name), otherwise, c.Type)
		}
		inserted, insertValues = append(inserted, c.Name), append(insertValues, or(cmp.Or(c.Default, "NULL")))
		switch kept := "t." + quote(c.Name); {
		case slices.Contains(keys, c.Name):
		case c.Always:
			differs, err := value[bool](ctx, tx, fmt.Sprintf(`SELECT EXISTS (SELECT FROM %s t JOIN %s s ON %s WHERE %s <> %s)`, m.table, m.staging, m.sameKey, kept, or(kept)))
			if differs {
				err = step.Hint(fmt.Errorf("table %s is unchanged, because the input would change %q, which is generated always", t.name, c.Name), "leave it out with --ignore")
			}
			if err != nil {
				return m, err
			}
		default:
			updated, updateValues = append(updated, c.Name), append(updateValues, or(kept))
		}
	}
	m.columns, m.values = each(inserted, "%s", ", "), strings.Join(insertValues, ", ")
	if len(updated) > 0 {
		values := strings.Join(updateValues, ", ")
		m.set = fmt.Sprintf("SET (%s) = ROW(%s)", each(updated, "%s", ", "), values)
		// Stored forms are compared, since not every type has an equality.
		m.differs = fmt.Sprintf("NOT record_image_eq(ROW(%s), ROW(%s))", each(updated, "t.%s", ", "), values)
	}
	return m, nil
}

// mergesPlainly is true if each key of the columns $2 leads to at most one row of the table $1, if nothing can
// drop or add a row or depend on their order, and if the server has MERGE and counts the rows that a transaction inserts.
const mergesPlainly = `
	SELECT relkind = 'r' AND NOT (relhassubclass OR relhasrules OR relrowsecurity)
		AND current_setting('server_version_num')::int >= 150000 AND current_setting('track_counts')::bool
		AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
		AND (SELECT bool_and(indisunique AND indisvalid AND indpred IS NULL AND (indkey::int2[])[:indnkeyatts - 1] <@ ARRAY(
				SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attname = ANY($2) AND attcollation = ANY(indcollation)))
			FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion)) IS TRUE
	FROM pg_class c WHERE oid = $1::text::regclass`

// inOnePass is the quick way, for a table that mergesPlainly. MERGE says only how many rows it wrote in all.
func (m merger) inOnePass(ctx context.Context, tx pgx.Tx) (flow.Merged, error) {
	const inserts = `SELECT pg_stat_get_xact_tuples_inserted($1::text::regclass)`
	before, err := value[int64](ctx, tx, inserts, m.table)
	if err != nil {
		return flow.Merged{}, err
	}
	var update string
	if m.set != "" {
		update = "WHEN MATCHED AND " + m.differs + " THEN UPDATE " + m.set
	}
	tag, err := tx.Exec(ctx, fmt.Sprintf(`MERGE INTO %s t USING %s s ON %s %s WHEN NOT MATCHED THEN INSERT (%s) OVERRIDING SYSTEM VALUE VALUES (%s)`,
		m.table, m.staging, m.sameKey, update, m.columns, m.values))
	if err != nil {
		return flow.Merged{}, err
	}
	after, err := value[int64](ctx, tx, inserts, m.table)
	return flow.Merged{New: after - before, Changed: tag.RowsAffected() - (after - before)}, err
}

// mayDropUpdates is true if a policy or a trigger of the table $1 could pass over an UPDATE.
const mayDropUpdates = pgfamily.With + `
	SELECT row_security_active($1::text) OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE family) AND tgtype & 17 = 17 AND tgtype & 66 > 0)`

// inOrder suits any table. It updates first, and then inserts in the order of the input.
func (m merger) inOrder(ctx context.Context, tx pgx.Tx) (merged flow.Merged, dropped int64, err error) {
	update, due := "SELECT 0 WHERE false", "TABLE done"
	if m.set != "" {
		changes := m.sameKey + " AND " + m.differs
		update = fmt.Sprintf(`UPDATE %s t %s FROM %s s WHERE %s RETURNING s.%s`, m.table, m.set, m.staging, changes, atColumn)
		if guarded, err := value[bool](ctx, tx, mayDropUpdates, m.table); err != nil {
			return merged, 0, err
		} else if guarded {
			due = fmt.Sprintf(`SELECT count(DISTINCT s.%s) FROM %s t, %s s WHERE %s`, atColumn, m.table, m.staging, changes)
		}
	}
	// One statement, so that a row may refer to a new one.
	var owed int64
	unknown := fmt.Sprintf(`SELECT * FROM %s s WHERE NOT EXISTS (SELECT FROM %s t WHERE %s)`, m.staging, m.table, m.sameKey)
	err = tx.QueryRow(ctx, fmt.Sprintf(`
		WITH changed(at) AS (%s), fresh AS MATERIALIZED (%[5]s),
		added AS (INSERT INTO %[2]s (%[3]s) OVERRIDING SYSTEM VALUE SELECT %[4]s FROM fresh s ORDER BY s.%[6]s RETURNING 1),
		done(changes) AS (SELECT count(DISTINCT at) FROM changed)
		SELECT (TABLE done), (SELECT count(*) FROM added), (SELECT count(*) FROM fresh) + (%[7]s)`,
		update, m.table, m.columns, m.values, unknown, atColumn, due)).Scan(&merged.Changed, &merged.New, &owed)
	return merged, owed - merged.New - merged.Changed, err
}
