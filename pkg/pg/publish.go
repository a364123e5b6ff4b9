package pg

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pglock"
	"github.com/windrow-batch/windrow/pkg/step"
)

func (r replacement) Publish(ctx context.Context, env *flow.Env, tx pgx.Tx, params flow.JSON, stages []flow.Stage) error {
	destinations, err := r.destinations(ctx, env, tx, params)
	if err != nil {
		return err
	}
	if len(destinations) != len(stages) {
		return step.Hint(fmt.Errorf("the job has %d tables now, but had %d when the run began", len(destinations), len(stages)),
			"run the same command with --again")
	}
	if err := analyze(ctx, env, stages); err != nil {
		return err
	}

	var refills []refill
	var renames []renaming
	for i, d := range destinations {
		staging := stages[i].Location
		old, err := d.existing(ctx, tx)
		if err != nil {
			return err
		}
		if old != nil {
			same, err := d.prepare(ctx, env, tx, staging)
			if err != nil {
				return err
			}
			if !same && d.Columns == "" && len(destinations) == 1 { // no slow work may follow a swap
				if swapped, err := d.swap(ctx, env, tx, staging); swapped || err != nil {
					return err
				}
			}
			if !same {
				refills = append(refills, d.refillFrom(staging))
				continue
			}
		}
		renames = append(renames, renaming{d, staging, old != nil})
	}
	renames, spared, err := spareSnapshots(ctx, env, renames)
	if err != nil {
		return err
	}

	// Slow work comes first: a rename shuts readers out until the commit.
	if err := refillAll(ctx, env, tx, append(refills, spared...)); err != nil {
		return err
	}
	for _, r := range renames {
		if err := r.rename(ctx, env, tx, r.staging, r.exists); err != nil {
			return err
		}
	}
	return nil
}

// renaming is a staging table that is to take the name of its destination.
type renaming struct {
	destination
	staging string
	exists  bool // a table has that name now
}

func (d destination) refillFrom(staging string) refill {
	return refill{d.sqlName, staging, d.Columns == ""}
}

// analyze gives the planner statistics from the first query on. They need no
// fence, and outside the transaction they outlast a wait for a lock. The sample is
// small, as a full one of long texts takes as long as loading 300 MB.
func analyze(ctx context.Context, env *flow.Env, stages []flow.Stage) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for _, stage := range stages {
		group.Go(func() error {
			done, err := collect[bool](ctx, env.DB, `SELECT reltuples > 0 FROM pg_class WHERE oid = $1::text::regclass`, stage.Location)
			if err == nil && !done[0] {
				_, err = env.DB.Exec(ctx, "SET LOCAL default_statistics_target = 10; ANALYZE (SKIP_LOCKED) "+stage.Location)
			}
			return flow.FromDB(err)
		})
	}
	return group.Wait()
}

// prepare shuts writers out of the old table, checks that it may go, and reports
// whether it differs from the staging table in nothing but its rows.
func (d destination) prepare(ctx context.Context, env *flow.Env, tx pgx.Tx, staging string) (same bool, err error) {
	if err := pglock.Take(ctx, env, tx, d.sqlName, pglock.Writers); err != nil {
		return false, err
	}
	if !env.Engine.Settings.AllowShrink {
		if err := d.checkSize(ctx, tx, staging); err != nil {
			return false, err
		}
	}
	if d.Columns == "" {
		// A rename would lose the names of its indexes and constraints, so it must have none.
		bare, err := collect[bool](ctx, tx, `
			SELECT NOT relhasindex AND relchecks = 0 AND strpos(coalesce(obj_description(oid, 'pg_class'), ''), $2) > 0
			FROM pg_class WHERE oid = $1::text::regclass`, d.sqlName, d.stamp)
		if err != nil || !bare[0] {
			return false, err
		}
	}
	old, staged, err := shapesOf(ctx, tx, d.sqlName, staging, false)
	return err == nil && old.equal(staged), err
}

// checkSize refuses to halve a table. It counts rows only if the estimates are close.
func (d destination) checkSize(ctx context.Context, tx pgx.Tx, staging string) error {
	var safe bool
	err := tx.QueryRow(ctx, `
		SELECT old.reltuples > 0 AND old.relpages > 0 AND new.reltuples >=
			0.8 * old.reltuples * pg_relation_size(old.oid) / current_setting('block_size')::int / greatest(old.relpages, 1)
		FROM pg_class old, pg_class new WHERE old.oid = $1::text::regclass AND new.oid = $2::text::regclass`, d.sqlName, staging).Scan(&safe)
	if err != nil || safe {
		return err
	}
	var before, after int64
	err = tx.QueryRow(ctx, fmt.Sprintf(`SELECT (SELECT count(*) FROM %s), (SELECT count(*) FROM %s)`, d.sqlName, staging)).Scan(&before, &after)
	if err == nil && 2*after < before {
		return step.Hint(fmt.Errorf("table %s has %d rows and would be left with %d, less than half, so it was not replaced", d.sqlName, before, after),
			"check that the input is whole; if it is, run the same command with --allow-shrink")
	}
	return err
}

// rename puts the staging table in the place of the old one.
func (d destination) rename(ctx context.Context, env *flow.Env, tx pgx.Tx, staging string, exists bool) error {
	statements, err := collect[string](ctx, tx, `
		SELECT format('COMMENT ON TABLE %s IS %L', $1::text, coalesce(obj_description(to_regclass($2), 'pg_class'), $3))`,
		staging, d.sqlName, d.stamp)
	if err != nil {
		return err
	}
	if exists {
		if err := pglock.Take(ctx, env, tx, d.sqlName, pglock.Everyone); err != nil {
			return err
		}
		if _, _, err := d.dropIfSame(ctx, env, tx, staging, false); errors.Is(err, errDiffers) { // the next attempt refills it
			return flow.Mark(fmt.Errorf("the definition of %s has just changed", d.sqlName), flow.ErrOutage)
		} else if err != nil {
			return fmt.Errorf("publish %s: %w", d.sqlName, err)
		}
	}
	if err := pglock.Take(ctx, env, tx, staging, pglock.Everyone); err != nil {
		return err
	}
	if err := execAll(ctx, tx, append(statements, d.takeName(staging)...)); err != nil {
		return fmt.Errorf("publish %s: %w", d.sqlName, err)
	}

	// Its constraints take the names that they would have had, where those are free.
	statements, err = collect[string](ctx, tx, `
		SELECT format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', $1::text, conname, plain)
		FROM pg_constraint, replace(conname, $2, $3) AS plain
		WHERE conrelid = $1::text::regclass AND plain <> conname AND octet_length(plain) <= 63
			AND to_regclass(format('%I.%I', $4::text, plain)) IS NULL`, d.sqlName, stagingName(env, d), d.Name, d.schema)
	if err != nil {
		return err
	}
	return execAll(ctx, tx, statements)
}

// dropIfSame drops the table, which is locked against everyone, unless a last look shows that it has what staging lacks.
// It returns the shapes of both. After an error the transaction must be rolled back.
func (d destination) dropIfSame(ctx context.Context, env *flow.Env, tx pgx.Tx, staging string, exact bool) (old, staged shape, err error) {
	// GRANT and REVOKE take no lock on the table, but cannot get past its renaming.
	aside := stagingName(env, d) + "_old"
	if _, err := tx.Exec(ctx, "ALTER TABLE "+d.sqlName+" RENAME TO "+quote(aside)); err != nil {
		return old, staged, err
	}
	if old, staged, err = shapesOf(ctx, tx, Name(d.schema, aside), staging, exact); err != nil {
		return old, staged, err
	}
	if !old.equal(staged) {
		return old, staged, errDiffers
	}
	_, err = tx.Exec(ctx, "DROP TABLE "+Name(d.schema, aside))
	return old, staged, err
}

// takeName returns the statements that make the staging table an ordinary one, with d's name.
func (d destination) takeName(staging string) []string {
	return []string{"ALTER TABLE " + staging + " RESET (autovacuum_enabled)", "ALTER TABLE " + staging + " RENAME TO " + quote(d.Name)}
}
