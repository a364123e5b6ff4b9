package repo

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Staging returns the stages of one staged flow of the instance, and whether it has any.
func (o *Owner) Staging(ctx context.Context, tx Tx, key string) (stages []flow.Stage, found bool, err error) {
	all, err := query(ctx, o.store, tx, pgx.RowTo[[]flow.Stage], `SELECT stages FROM wr.staging WHERE instance_id = $1 AND flow = $2`, o.instance, key)
	if len(all) == 0 {
		return nil, false, err
	}
	return all[0], true, nil
}

// StoreStaging records the stages of a flow, so that workers find them and they
// are removed in the end, whoever ends the instance.
func (o *Owner) StoreStaging(ctx context.Context, tx Tx, key string, stages []flow.Stage) error {
	return tx.exec(ctx, `INSERT INTO wr.staging (instance_id, flow, stages) VALUES ($1, $2, $3)`, o.instance, key, asJSON(stages))
}

// StartOver removes a flow's stages, and forgets the steps that wrote to them.
func (o *Owner) StartOver(ctx context.Context, tx Tx, key string, stages []flow.Stage, steps []string) error {
	if err := o.forgetSteps(ctx, tx, steps); err != nil {
		return err
	}
	return tx.removeStaging(ctx, o.instance, key, stages)
}

// Spend marks a flow's stages as published. Unfinished runs for targets that it
// replaced must now never publish what they hold, so they are abandoned.
func (o *Owner) Spend(ctx context.Context, tx Tx, key string, stages []flow.Stage, targets []string) error {
	if !slices.ContainsFunc(stages, func(s flow.Stage) bool { return !s.Adds }) {
		targets = nil
	}
	if slices.ContainsFunc(stages, func(s flow.Stage) bool { return s.Adds }) {
		if err := tx.exec(ctx, `UPDATE wr.instance SET appended = true WHERE id = $1`, o.instance); err != nil {
			return err
		}
	}
	if err := tx.takeTurn(ctx, "windrow runs"); err != nil {
		return err
	}
	registry := &Registry{tx}
	others, err := registry.Unfinished(ctx, targets)
	if err != nil {
		return err
	}
	for _, other := range others {
		if !other.Live() {
			if err := registry.Abandon(ctx, other); err != nil {
				return err
			}
		}
	}
	return tx.exec(ctx, `UPDATE wr.staging SET spent = true WHERE instance_id = $1 AND flow = $2`, o.instance, key)
}

// Sweep removes the staging tables and private folders that are spent. What cannot
// be removed now stays on record for the next sweep.
func (s *Store) Sweep(ctx context.Context) error {
	type staging struct {
		Instance int64
		Key      string
		Stages   []flow.Stage
	}
	spent, err := query(ctx, s, s.pool, pgx.RowToStructByPos[staging], `SELECT instance_id, flow, stages FROM wr.staging WHERE spent`)
	for _, one := range spent {
		err = errors.Join(err, s.transact(ctx, "sweep", func(tx Tx) error {
			if _, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '2s'; SET LOCAL idle_in_transaction_session_timeout = '1min'; "+lazily); err != nil {
				return err
			}
			return tx.removeStaging(ctx, one.Instance, one.Key, one.Stages)
		}))
	}
	return err
}

func (tx Tx) removeStaging(ctx context.Context, instance int64, key string, stages []flow.Stage) error {
	err := tx.exec(ctx, `DELETE FROM wr.staging WHERE instance_id = $1 AND flow = $2`, instance, key)
	for _, stage := range stages {
		switch {
		case err != nil:
		case stage.Kind == flow.StageTable:
			_, err = tx.Exec(ctx, "DROP TABLE IF EXISTS "+stage.Location)
		default:
			err = os.RemoveAll(stage.Location)
		}
	}
	return err
}
