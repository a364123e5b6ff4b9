package repo

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

// The cost is the rows that the server reads of the partitions, by its own count.
func TestCostOfAPartitionDoesNotGrowWithThePlan(t *testing.T) {
	t.Parallel()
	const planned, window, worked = 20_000, 50, 12 // after five uses a statement may get another plan
	for name, prepare := range map[string]string{"a new plan": "", "with statistics": "ANALYZE wr.partition"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, config := t.Context(), must(pgxpool.ParseConfig(pgtest.URL(t)))
			config.MaxConns = 1 // a backend can be made to report only its own counts
			pool := must(pgxpool.NewWithConfig(ctx, config))
			defer pool.Close()
			if must(pool.Exec(ctx, `SELECT WHERE to_regproc('pg_stat_force_next_flush') IS NULL`)).RowsAffected() > 0 {
				t.Skip("needs Postgres 15")
			}
			f := fixtureOn(t, pool)
			f.exec(`ALTER TABLE wr.partition SET (autovacuum_enabled = off)`)
			must(f.owner.BeginStep(ctx, "large", false))
			f.step = must(f.owner.StorePlan(ctx, "large", false, make([]flow.Part, planned)))
			f.exec(prepare)
			rowsRead := func() (rows int) {
				f.exec(`SELECT pg_stat_force_next_flush()`)
				f.check(pool.QueryRow(ctx, `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'windrow_partition'`).Scan(&rows))
				return rows
			}

			for _, first := range []int{0, planned / 2} {
				f.exec(`UPDATE wr.partition SET status = 'COMPLETED' WHERE step_id = $1 AND number < $2`, f.step, first)
				for number := first; number < first+worked; number++ {
					before := rowsRead()
					f.partition = must(f.owner.Survey(ctx, f.step, number, window)).Open[0].ID
					c := f.claim("")
					f.check(f.write(c, number))
					f.check(c.Release(ctx, Completed, nil, nil, false))
					if cost := rowsRead() - before; cost < window || cost > 2*window {
						t.Errorf("partition %d and a look at %d others read %d rows", number, window, cost)
					}
				}
			}
		})
	}
}
