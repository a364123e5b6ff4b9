package load

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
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
	_, err = tx.Exec(ctx, fmt.Sprintf(`ALTER TABLE %s DROP %s, DROP %s, REPLICA IDENTITY DEFAULT, ADD PRIMARY KEY (%s); ANALYZE %[1]s`,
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
