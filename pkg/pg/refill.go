package pg

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgfamily"
	"github.com/windrow-batch/windrow/internal/pglock"
)

// refill is a table that keeps its definition and gets the rows of another.
type refill struct {
	table, staging string
	copied         bool // staging has its definition from the table
}

// refillAll gives each table the rows of its staging table. Writers have been shut out.
func refillAll(ctx context.Context, env *flow.Env, tx pgx.Tx, refills []refill) error {
	if len(refills) == 0 {
		return nil
	}
	var tables []string
	exchange := exchangeInTurn
	for _, r := range refills {
		if !r.copied {
			if err := r.allowNulls(ctx, env, tx); err != nil {
				return err
			}
		}
		watched, err := r.isWatched(ctx, tx)
		if err != nil {
			return err
		}
		if watched {
			exchange = exchangeAtOnce
		}
		tables = append(tables, r.table)
	}
	list := strings.Join(tables, ", ")
	err := exchange(ctx, tx, refills)
	if err == nil {
		_, err = tx.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE; ANALYZE "+list)
	}
	if err != nil {
		return fmt.Errorf("replace the rows of %s: %w", list, err)
	}
	return nil
}

// isWatched reports whether anything could notice that the table is empty for a moment, or keep a row from
// going or coming: a foreign key to it, a trigger, a rule, a policy, or the server behind a foreign table.
func (r refill) isWatched(ctx context.Context, tx pgx.Tx) (bool, error) {
	watched, err := collect[bool](ctx, tx, pgfamily.With+`
		SELECT true FROM family JOIN pg_class c USING (oid)
		WHERE relkind NOT IN ('r', 'p') OR relhasrules OR relrowsecurity
			OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
		UNION ALL SELECT true FROM pg_constraint WHERE confrelid IN (TABLE family)`, r.table)
	return len(watched) > 0, err
}

// exchangeInTurn is the quick way, for tables that nothing watches.
func exchangeInTurn(ctx context.Context, tx pgx.Tx, refills []refill) error {
	for _, r := range refills {
		insert, err := r.insertion(ctx, tx)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, "DELETE FROM "+r.table+"; "+insert); err != nil {
			return err
		}
	}
	return nil
}

// exchangeAtOnce takes one statement, so that a foreign key is checked only once the new rows are in.
func exchangeAtOnce(ctx context.Context, tx pgx.Tx, refills []refill) error {
	var clauses []string
	for i, r := range refills {
		if err := r.clearIfSelfActing(ctx, tx); err != nil {
			return err
		}
		insert, err := r.insertion(ctx, tx)
		if err != nil {
			return err
		}
		// Counting the deleted rows makes the delete finish before the insert begins.
		clauses = append(clauses, fmt.Sprintf(`gone%d AS (DELETE FROM %s RETURNING 1),
			added%[1]d AS (%[3]s WHERE (SELECT count(*) FROM gone%[1]d) >= 0)`, i, r.table, insert))
	}
	// Deferred triggers run before the rows are counted.
	if _, err := tx.Exec(ctx, "WITH "+strings.Join(clauses, ", ")+" SELECT; SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
		return err
	}
	for _, r := range refills {
		surplus, err := collect[int64](ctx, tx, fmt.Sprintf(`SELECT (SELECT count(*) FROM %s) - (SELECT count(*) FROM %s)`, r.table, r.staging))
		if err != nil {
			return err
		}
		if surplus[0] != 0 {
			return fmt.Errorf("a trigger, rule or policy of %s kept old rows or dropped new ones", r.table)
		}
	}
	return nil
}

// insertion returns the statement that adds the staged rows to the table.
func (r refill) insertion(ctx context.Context, tx pgx.Tx) (string, error) {
	columns, err := collect[string](ctx, tx, `
		SELECT quote_ident(attname) FROM pg_attribute
		WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
			AND (NOT $3 OR attname IN (SELECT attname FROM pg_attribute WHERE attrelid = $2::text::regclass))
		ORDER BY attnum`, r.staging, r.table, r.copied)
	return fmt.Sprintf(`INSERT INTO %[1]s (%[2]s) OVERRIDING SYSTEM VALUE SELECT %[2]s FROM %[3]s`, r.table, strings.Join(columns, ", "), r.staging), err
}

// clearIfSelfActing deletes the old rows beforehand if a foreign key within the table has
// an ON DELETE action. That runs as the statement ends, and would strike the new rows.
func (r refill) clearIfSelfActing(ctx context.Context, tx pgx.Tx) error {
	acting, err := collect[bool](ctx, tx, pgfamily.With+` SELECT true FROM pg_constraint WHERE confrelid IN (TABLE family) AND confdeltype <> 'a'`, r.table)
	if err == nil && len(acting) > 0 {
		_, err = tx.Exec(ctx, "SET CONSTRAINTS ALL DEFERRED; DELETE FROM "+r.table)
	}
	return err
}

// allowNulls drops a NOT NULL that this run's definition lacks and its rows break.
func (r refill) allowNulls(ctx context.Context, env *flow.Env, tx pgx.Tx) error {
	columns, err := collect[string](ctx, tx, `
		SELECT quote_ident(attname) FROM pg_attribute old JOIN pg_attribute new USING (attname)
		WHERE old.attrelid = $1::text::regclass AND new.attrelid = $2::text::regclass AND old.attnotnull AND NOT new.attnotnull`,
		r.table, r.staging)
	for _, column := range columns {
		nulls, err := collect[bool](ctx, tx, fmt.Sprintf(`SELECT true FROM %s WHERE %s IS NULL LIMIT 1`, r.staging, column))
		if err == nil && len(nulls) > 0 {
			if err = pglock.Take(ctx, env, tx, r.table, pglock.Everyone); err == nil {
				_, err = tx.Exec(ctx, fmt.Sprintf(`ALTER TABLE %s ALTER %s DROP NOT NULL`, r.table, column))
			}
		}
		if err != nil {
			return err
		}
	}
	return err
}
