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
	"github.com/windrow-batch/windrow/internal/pgfamily"
	"github.com/windrow-batch/windrow/internal/pglock"
	"github.com/windrow-batch/windrow/pkg/step"
)

// explain words a refusal that came only when the rows were published.
func explain(err error, table string) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || flow.IsOutage(err) {
		return err
	}
	reason := strings.TrimSuffix(pgErr.Message+": "+pgErr.Detail, ": ")
	return step.Hint(fmt.Errorf("table %s is unchanged, because Postgres refused the new rows: %.600s", table, reason),
		"mend the input or the database, and run the same command")
}

// appendAll adds the staged rows to the table.
func appendAll(ctx context.Context, tx pgx.Tx, t *table) error {
	staged, err := value[int64](ctx, tx, `SELECT count(*) FROM `+t.stage.location)
	if err != nil {
		return err
	}
	tag, err := tx.Exec(ctx, fmt.Sprintf(`INSERT INTO %[1]s (%[2]s) OVERRIDING SYSTEM VALUE SELECT %[2]s FROM %[3]s`,
		t.name, each(t.names(), "%s", ", "), t.stage.location))
	if err != nil {
		return err
	}
	return settle(ctx, tx, t, staged-tag.RowsAffected())
}

// settle fails if rows went missing on their way in, or break a deferred constraint.
func settle(ctx context.Context, tx pgx.Tx, t *table, dropped int64) error {
	if dropped > 0 {
		return step.Hint(fmt.Errorf("table %s is unchanged, because a trigger, rule or policy dropped %d of the new rows", t.name, dropped),
			"take those records out of the input; a plain --mode append with --max-rejects sets dropped rows aside")
	}
	_, err := tx.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE")
	return err
}

// forBulk suits the rest of a transaction to sorting and joining all the staged rows. Postgres's
// default memory has those go through temporary files, and compiling them costs more than it saves.
const forBulk = `
	SELECT set_config('jit', 'off', true),
		set_config('work_mem', greatest(pg_size_bytes(current_setting('work_mem')) / 1024, 64 * 1024)::text, true)`

// dropSuperseded leaves the last staged row of each key, and returns their number. It is the first step of every merge.
func dropSuperseded(ctx context.Context, tx pgx.Tx, staging string, keys []string) (int64, error) {
	if _, err := tx.Exec(ctx, forBulk); err != nil {
		return 0, err
	}
	if len(keys) == 1 { // Most inputs repeat no key, and Postgres sorts a lone column several times as fast as rows.
		var rows, distinct int64
		err := tx.QueryRow(ctx, fmt.Sprintf(`SELECT count(*), count(DISTINCT %s) FROM %s`, quote(keys[0]), staging)).Scan(&rows, &distinct)
		if err != nil || rows == distinct {
			return rows, flow.FromDB(err)
		}
	}
	return value[int64](ctx, tx, fmt.Sprintf(`
		WITH ranked AS (SELECT ctid AS place, row_number() OVER (PARTITION BY %[2]s ORDER BY %[3]s DESC) AS n FROM %[1]s),
		gone AS (DELETE FROM %[1]s WHERE ctid IN (SELECT place FROM ranked WHERE n > 1))
		SELECT count(*) FROM ranked WHERE n = 1`, staging, each(keys, "%s", ", "), atColumn))
}

// keepLast makes a table with a primary key of what an upsert into a missing one staged.
func (l *loader) keepLast(ctx context.Context, env *flow.Env, tx pgx.Tx, t *table) error {
	keys := l.keyNames(t)
	rows, err := dropSuperseded(ctx, tx, t.stage.location, keys)
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, fmt.Sprintf(`ALTER TABLE %s DROP %s, DROP %s, ADD PRIMARY KEY (%s); ANALYZE %[1]s`,
		t.stage.location, atColumn, hasColumn, each(keys, "%s", ", ")))
	if err != nil {
		return err
	}
	return env.Engine.SetNote(ctx, tx, flow.MergedNote(l.name), asJSON(flow.Merged{New: rows}))
}

// merge applies the last record of each key to the table. It is the only writer
// meanwhile, so it needs no unique index and cannot deadlock on rows.
func (l *loader) merge(ctx context.Context, env *flow.Env, tx pgx.Tx, t *table) error {
	if err := pglock.Take(ctx, env, tx, t.name, pglock.Writers); err != nil {
		return err
	}
	keys, staging := l.keyNames(t), t.stage.location
	rows, err := dropSuperseded(ctx, tx, staging, keys)
	if err != nil {
		return err
	}
	var merged flow.Merged
	if rows > 0 {
		if merged, err = mergeRows(ctx, tx, t, keys); err != nil {
			return err
		}
	}
	merged.Unchanged = rows - merged.New - merged.Changed
	return env.Engine.SetNote(ctx, tx, flow.MergedNote(l.name), asJSON(merged))
}

// mayDropUpdates is true if a policy or a trigger of the table $1 could pass over an UPDATE.
const mayDropUpdates = pgfamily.With + `
	SELECT row_security_active($1::text) OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE family) AND tgtype & 17 = 17 AND tgtype & 66 > 0)`

func mergeRows(ctx context.Context, tx pgx.Tx, t *table, keys []string) (merged flow.Merged, err error) {
	staging := t.stage.location
	if _, err := tx.Exec(ctx, fmt.Sprintf("SET LOCAL default_statistics_target = 10; ANALYZE %s (%s)", staging, each(keys, "%s", ", "))); err != nil {
		return merged, err
	}
	var some, all string // which columns any record has, and which every one
	err = tx.QueryRow(ctx, fmt.Sprintf(`SELECT bit_or(has::varbit)::text, bit_and(has::varbit)::text FROM (SELECT DISTINCT %s FROM %s) AS masks(has)`,
		hasColumn, staging)).Scan(&some, &all)
	if err != nil {
		return merged, err
	}
	sameKey := each(keys, "t.%[1]s = s.%[1]s", " AND ")
	var inserted, insertValues, updated, updateValues []string
	for i, c := range t.columns {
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
			differs, err := value[bool](ctx, tx, fmt.Sprintf(`SELECT EXISTS (SELECT FROM %s t JOIN %s s ON %s WHERE %s <> %s)`, t.name, staging, sameKey, kept, or(kept)))
			if differs {
				err = step.Hint(fmt.Errorf("table %s is unchanged, because the input would change %q, which is generated always", t.name, c.Name), "leave it out with --ignore")
			}
			if err != nil {
				return merged, err
			}
		default:
			updated, updateValues = append(updated, c.Name), append(updateValues, or(kept))
		}
	}
	update, due := "SELECT 0 WHERE false", "TABLE done"
	if len(updated) > 0 {
		// Stored forms are compared, since not every type has an equality.
		values := strings.Join(updateValues, ", ")
		differs := fmt.Sprintf(`%s AND NOT record_image_eq(ROW(%s), ROW(%s))`, sameKey, each(updated, "t.%s", ", "), values)
		update = fmt.Sprintf(`UPDATE %s t SET (%s) = ROW(%s) FROM %s s WHERE %s RETURNING s.%s`,
			t.name, each(updated, "%s", ", "), values, staging, differs, atColumn)
		if guarded, err := value[bool](ctx, tx, mayDropUpdates, t.name); err != nil {
			return merged, err
		} else if guarded {
			due = fmt.Sprintf(`SELECT count(DISTINCT s.%s) FROM %s t, %s s WHERE %s`, atColumn, t.name, staging, differs)
		}
	}
	// One statement, so that a row may refer to a new one.
	var owed int64
	unknown := fmt.Sprintf(`SELECT * FROM %s s WHERE NOT EXISTS (SELECT FROM %s t WHERE %s)`, staging, t.name, sameKey)
	err = tx.QueryRow(ctx, fmt.Sprintf(`
		WITH changed(at) AS (%s), fresh AS MATERIALIZED (%[5]s),
		added AS (INSERT INTO %[2]s (%[3]s) OVERRIDING SYSTEM VALUE SELECT %[4]s FROM fresh s ORDER BY s.%[6]s RETURNING 1),
		done(changes) AS (SELECT count(DISTINCT at) FROM changed)
		SELECT (TABLE done), (SELECT count(*) FROM added), (SELECT count(*) FROM fresh) + (%[7]s)`,
		update, t.name, each(inserted, "%s", ", "), strings.Join(insertValues, ", "), unknown, atColumn, due)).Scan(&merged.Changed, &merged.New, &owed)
	if err != nil {
		return merged, err
	}
	return merged, settle(ctx, tx, t, owed-merged.New-merged.Changed)
}
