package repo

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// maxLosses is how many owners in a row a partition may lose with no commit between.
// Then it fails, so that it cannot take down every worker in turn.
const maxLosses = 3

// Loss is a partition that has lost its owner.
type Loss struct {
	Number int
	Worker string
}

// Reclaim frees the partitions of a step whose lease has lapsed.
func (o *Owner) Reclaim(ctx context.Context, step int64) (losses []Loss, err error) {
	err = o.Fenced(ctx, func(tx Tx) error {
		ids, err := tx.revokeAndList(ctx, `s.id = $1 AND NOT EXISTS (SELECT FROM wr.lease l WHERE l.token = p.token AND expires_at > clock_timestamp())`, step)
		if err == nil {
			losses, err = tx.countLosses(ctx, ids, "went silent")
		}
		return err
	})
	return losses, err
}

// Holds reports whether the named worker owns a partition.
func (s *Store) Holds(ctx context.Context, partition int64, worker string) (bool, error) {
	held, err := query(ctx, s, s.pool, pgx.RowTo[int64], `SELECT id FROM wr.partition WHERE id = $1 AND worker = $2 AND status = 'STARTED'`, partition, worker)
	return len(held) > 0, err
}

// Deserted is told that a launched worker has ended. If its partition is wanted and
// unfinished, that is a loss, and the partition is free at once.
func (s *Store) Deserted(ctx context.Context, execution, partition int64, worker string, exit error) (deserted bool, err error) {
	err = s.transact(ctx, "launcher", func(tx Tx) error {
		if err := tx.revoke(ctx, `p.id = $1 AND p.worker = $2`, partition, worker); err != nil {
			return err
		}
		// It counts as an attempt even if the worker never got as far as its claim.
		ids, err := query(ctx, s, tx, pgx.RowTo[int64], `
			UPDATE wr.partition p SET worker = $3, attempts = attempts + 1 FROM wr.step s, wr.execution e
			WHERE p.id = $2 AND p.status = 'PENDING' AND s.id = p.step_id AND NOT s.halted AND e.id = $1 AND e.status = 'STARTED'
			RETURNING p.id`, execution, partition, worker)
		if deserted = len(ids) > 0; deserted {
			_, err = tx.countLosses(ctx, ids, "ended so: "+exit.Error())
		}
		return err
	})
	return deserted, err
}

func (tx Tx) countLosses(ctx context.Context, partitions []int64, fate string) ([]Loss, error) {
	losses, err := query(ctx, tx.store, tx, pgx.RowToStructByPos[Loss],
		`UPDATE wr.partition SET losses = losses + 1, takeovers = takeovers + 1 WHERE id = ANY($1) RETURNING number, worker`, partitions)
	if err != nil {
		return nil, err
	}
	return losses, tx.exec(ctx, `
		WITH failed AS (
			UPDATE wr.partition SET status = 'FAILED', error = format($3, number, worker, $4::text), hint = $5
			WHERE id = ANY($1) AND losses >= $2 RETURNING step_id)
		UPDATE wr.step SET halted = true WHERE id IN (SELECT step_id FROM failed)`, partitions, maxLosses,
		fmt.Sprintf("partition %%s lost its worker %d times with no progress between; the last, %%s, %%s", maxLosses), storable(flow.Redact(fate)),
		"look in the workers' logs for the cause, such as a crash or a lack of memory; then run the same command")
}
