package load

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgfamily"
	"github.com/windrow-batch/windrow/internal/pglock"
)

func emptyNote(step string) string { return step + "/empty" }

// origin is a table as it was when a load found it empty.
type origin struct {
	Table string   `json:"table"`
	Files []uint32 `json:"files"` // a rewrite or a restore replaces them, and may give all rows one xmin
}

func filesOf(ctx context.Context, db querier, table string) ([]uint32, error) {
	return query(ctx, db, pgx.RowTo[uint32], pgfamily.With+` SELECT relfilenode FROM family JOIN pg_class USING (oid)`, table)
}

func noteEmpty(ctx context.Context, env *flow.Env, tx pgx.Tx, step, table string) error {
	files, err := filesOf(ctx, tx, table)
	if err != nil {
		return err
	}
	return env.Engine.SetNote(ctx, tx, emptyNote(step), asJSON(origin{table, files}))
}

// witness has a partition record which transactions write its rows, if they may have to be taken back.
func witness(ctx context.Context, engine *flow.Engine, step string) error {
	empty, err := engine.Note(ctx, emptyNote(step))
	if empty != "" {
		engine.Witness, err = engine.WitnessOf(ctx, step)
	}
	return err
}

// untouched reports whether every row of the table is as the step wrote it. A row that
// someone else has added or changed has the id of another transaction as its xmin.
func untouched(ctx context.Context, env *flow.Env, tx pgx.Tx, step string, start origin) (bool, error) {
	files, err := filesOf(ctx, tx, start.Table)
	if err != nil || slices.ContainsFunc(start.Files, func(file uint32) bool { return !slices.Contains(files, file) }) {
		return false, err
	}
	// The rows of a view or a foreign table have no xmin of this server.
	if local, err := value[bool](ctx, tx, pgfamily.With+` SELECT bool_and(relkind IN ('r', 'p')) FROM family JOIN pg_class USING (oid)`, start.Table); !local {
		return false, err
	}
	ours, err := env.Engine.Witnessed(ctx, step)
	if err != nil {
		return false, err
	}
	slices.Sort(ours)
	writers, err := query(ctx, tx, pgx.RowTo[uint32], `SELECT DISTINCT xmin FROM `+start.Table)
	return err == nil && !slices.ContainsFunc(writers, func(id uint32) bool {
		_, found := slices.BinarySearch(ours, id)
		return !found
	}), err
}

// actsOnDelete is true if deleting from the table $1 sets off a trigger or a rule, which may do anything to any table.
const actsOnDelete = pgfamily.With + `
	SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE family) AND tgtype & 8 > 0 AND NOT tgisinternal AND tgenabled <> 'D')
		OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = $1::text::regclass AND ev_type = '4' AND ev_enabled <> 'D')`

// Undo takes back what the load of the given name appended, if its table was empty
// at the start and holds only those rows. It suits flow.Job.Undo.
func Undo(name string) func(context.Context, *flow.Env, pgx.Tx) (bool, error) {
	return func(ctx context.Context, env *flow.Env, tx pgx.Tx) (bool, error) {
		start, err := noted[origin](ctx, env.Engine, emptyNote(name))
		table := start.Table
		if table == "" {
			return false, err
		}
		if exists, err := value[bool](ctx, tx, `SELECT to_regclass($1) IS NOT NULL`, table); !exists {
			return err == nil, err
		}
		if may, err := value[bool](ctx, tx, `SELECT has_table_privilege($1::text, 'DELETE')`, table); !may {
			return false, err
		}
		if err := pglock.Take(ctx, env, tx, table, pglock.Writers); err != nil {
			return false, err
		}
		// The rows must go without a trace in other tables.
		referrers, err := query(ctx, tx, pgx.RowTo[string], pgfamily.With+`
			SELECT DISTINCT conrelid::regclass::text FROM pg_constraint WHERE confrelid IN (TABLE family) AND conrelid NOT IN (TABLE family)`, table)
		if err != nil {
			return false, err
		}
		if visible, err := value[bool](ctx, tx, `
			SELECT bool_and(has_table_privilege(t, 'SELECT') AND NOT row_security_active(t)) FROM unnest($1::text || $2::text[]) t`, table, referrers); !visible {
			return false, err
		}
		rows, err := value[int64](ctx, tx, `SELECT count(*) FROM `+table)
		if rows == 0 {
			return err == nil, err
		}
		if acts, err := value[bool](ctx, tx, actsOnDelete, table); acts || err != nil {
			return false, err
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
		if ours, err := untouched(ctx, env, tx, name, start); !ours {
			return false, err
		}
		tag, err := tx.Exec(ctx, `DELETE FROM `+table)
		env.Log.InfoContext(ctx, fmt.Sprintf("taking back the %d rows that an unfinished run had loaded into %s", rows, table))
		return tag.RowsAffected() == rows, err
	}
}
