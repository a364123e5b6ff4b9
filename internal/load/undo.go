package load

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pglock"
)

func emptyNote(step string) string { return step + "/empty" }

// withFamily names the table $1 and those whose rows a DELETE from it removes too.
const withFamily = `WITH RECURSIVE family(oid) AS (
	SELECT $1::text::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid)`

// ReportChanges is SQL that has the server count its transaction's changes as soon as
// that ends, so that a load which follows does not take them for later ones.
const ReportChanges = `DO $$ BEGIN IF to_regproc('pg_stat_force_next_flush') IS NOT NULL THEN PERFORM pg_stat_force_next_flush(); END IF; END $$`

// history shows what a count of rows cannot: that some have been changed or exchanged.
type history struct {
	Table   string   `json:"table"`
	Files   []uint32 `json:"files"`   // which TRUNCATE replaces
	Changes int64    `json:"changes"` // rows updated or deleted, by the server's statistics
}

func historyOf(ctx context.Context, db querier, table string) (history, error) {
	h := history{Table: table}
	err := db.QueryRow(ctx, withFamily+`
		SELECT array_agg(relfilenode), sum(pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid))::bigint
		FROM family JOIN pg_class USING (oid)`, table).Scan(&h.Files, &h.Changes)
	return h, flow.FromDB(err)
}

// follows reports whether nothing but inserts has been seen since start. A crash resets the statistics.
func (h history) follows(start history) bool {
	return h.Changes <= start.Changes && !slices.ContainsFunc(start.Files, func(file uint32) bool { return !slices.Contains(h.Files, file) })
}

func noteEmpty(ctx context.Context, env *flow.Env, tx pgx.Tx, step, table string) error {
	start, err := historyOf(ctx, tx, table)
	if err != nil {
		return err
	}
	return env.Engine.SetNote(ctx, tx, emptyNote(step), asJSON(start))
}

// Undo takes back what the load of the given name appended, if its table was empty
// at the start and holds only those rows. It suits flow.Job.Undo.
func Undo(name string) func(context.Context, *flow.Env, pgx.Tx) (bool, error) {
	return func(ctx context.Context, env *flow.Env, tx pgx.Tx) (bool, error) {
		start, err := noted[history](ctx, env.Engine, emptyNote(name))
		table := start.Table
		if table == "" {
			return false, err
		}
		if exists, err := value[bool](ctx, tx, `SELECT to_regclass($1) IS NOT NULL`, table); !exists {
			return err == nil, err
		}
		// The rows must go without a trace in other tables.
		referrers, err := query(ctx, tx, pgx.RowTo[string], withFamily+`
			SELECT DISTINCT conrelid::regclass::text FROM pg_constraint WHERE confrelid IN (TABLE family) AND conrelid NOT IN (TABLE family)`, table)
		if err != nil {
			return false, err
		}
		if may, err := value[bool](ctx, tx, `
			SELECT has_table_privilege($1::text, 'DELETE') AND true = ALL(SELECT has_table_privilege(t, 'SELECT') FROM unnest($2::text[]) t)`, table, referrers); !may {
			return false, err
		}
		if err := pglock.Take(ctx, env, tx, table, pglock.Writers); err != nil {
			return false, err
		}
		rows, err := value[int64](ctx, tx, `SELECT count(*) FROM `+table)
		if rows == 0 {
			return err == nil, err
		}
		for _, referrer := range referrers {
			if used, err := value[bool](ctx, tx, `SELECT EXISTS (SELECT FROM `+referrer+`)`); used || err != nil {
				return false, err
			}
		}
		counts, err := env.Engine.Counts(ctx, name)
		if err != nil || rows != counts.Written {
			return false, err
		}
		if now, err := historyOf(ctx, tx, table); err != nil || !now.follows(start) {
			return false, err
		}
		if _, err := tx.Exec(ctx, ReportChanges); err != nil {
			return false, err
		}
		tag, err := tx.Exec(ctx, `DELETE FROM `+table)
		env.Log.InfoContext(ctx, fmt.Sprintf("taking back the %d rows that an unfinished run had loaded into %s", rows, table))
		return tag.RowsAffected() == rows, err
	}
}
