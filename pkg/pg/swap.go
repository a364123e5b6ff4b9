package pg

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
)

// noSwap is a reason why a table is refilled after all.
type noSwap string

func (reason noSwap) Error() string { return string(reason) }

const errDiffers noSwap = "it has, or is used by, something that a copy would lack"

// swap puts the staging table in the place of the table that it was copied from, which spares writing the
// rows again. That table is someone else's, so swap does nothing unless the catalogs show that only its oid
// would change, and nobody has to wait. Writers have been shut out.
func (d destination) swap(ctx context.Context, env *flow.Env, tx pgx.Tx, staging string) (swapped bool, err error) {
	const worthwhile = 1 << 20 // fewer bytes are written again as quickly
	size, err := collect[int64](ctx, tx, `SELECT pg_table_size($1::text)`, staging)
	if err != nil || size[0] < worthwhile {
		return false, err
	}
	attempt, err := tx.Begin(ctx)
	if err != nil {
		return false, flow.FromDB(err)
	}
	if err = d.completeCopy(ctx, env, attempt, staging); err == nil {
		err = d.exchange(ctx, env, attempt, staging)
	}
	if err == nil {
		return true, flow.FromDB(attempt.Commit(ctx))
	}
	// Whatever the server refuses, such as a lock or a privilege, a refill may do without.
	_, refused := errors.AsType[*pgconn.PgError](err)
	if _, declined := errors.AsType[noSwap](err); !declined && !refused {
		return false, flow.FromDB(err)
	}
	env.Log.InfoContext(ctx, fmt.Sprintf("the rows of %s are deleted and inserted, which is slower than swapping the table: %v", d.sqlName, err))
	return false, flow.FromDB(attempt.Rollback(ctx))
}

// completeCopy gives the staging table what it was loaded without: the owner, grants, comment, other indexes and statistics.
func (d destination) completeCopy(ctx context.Context, env *flow.Env, tx pgx.Tx, staging string) error {
	statements, err := collect[string](ctx, tx, `
		SELECT unnest(ARRAY[
				format('LOCK TABLE %s NOWAIT; ALTER TABLE %1$s OWNER TO %s', $2::text, relowner::regrole),
				format('COMMENT ON TABLE %s IS %L', $2, obj_description(oid, 'pg_class'))]
			|| ARRAY(SELECT format('GRANT %s ON %s TO %s %s', privilege_type, $2,
				CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) FROM aclexplode(relacl)))
		FROM pg_class WHERE oid = $1::text::regclass`, d.sqlName, staging)
	if err == nil {
		err = execAll(ctx, tx, statements)
	}
	if err != nil {
		return err
	}
	old, staged, err := shapesOf(ctx, tx, d.sqlName, staging, true)
	if err != nil {
		return err
	}
	if old.table != staged.table {
		return errDiffers
	}
	statements = nil
	for _, lacking := range old.indexesBeyond(staged) {
		if lacking.Rebuild == "" {
			return errDiffers
		}
		statements = append(statements, "CREATE INDEX ON "+staging+" "+lacking.Rebuild)
	}
	if err := d.checkUnobserved(ctx, env, tx); err != nil { // or the slow part would be in vain
		return err
	}
	return execAll(ctx, tx, append(statements, "ANALYZE "+staging))
}

// exchange drops the table, and gives its names to the staging table.
func (d destination) exchange(ctx context.Context, env *flow.Env, tx pgx.Tx, staging string) error {
	if err := d.checkUnobserved(ctx, env, tx); err != nil {
		return err
	}
	// Readers wait from here to the commit, so this transaction must not, nor may it outlast a frozen process.
	_, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '100ms'; SET LOCAL idle_in_transaction_session_timeout = '5s'; LOCK TABLE "+d.sqlName+" NOWAIT")
	if err != nil {
		return err
	}
	old, staged, err := d.dropIfSame(ctx, env, tx, staging, true)
	if err != nil {
		return err
	}
	statements := d.takeName(staging)
	for i, index := range staged.indexes {
		statements = append(statements, fmt.Sprintf("ALTER INDEX %s.%s RENAME TO %s", quote(d.schema), index.Name, old.indexes[i].Name))
	}
	return execAll(ctx, tx, statements)
}

// observers lists who could tell a swap of the table $1 from a refill. The snapshots on a standby cannot be seen from
// here, nor can a standby that is disconnected, so any provision for one counts. To logical decoding the rows have gone
// into another table. No catalog records where an oid is stored, so any column or type that is made for one counts.
const observers = `
	WITH holders(type) AS (SELECT unnest('{oid, oid[], regclass, regclass[], regtype, regtype[]}'::regtype[])::oid),
		built_in(last) AS (VALUES (16383::oid))
	SELECT 'the server may have a standby or a subscriber'
		WHERE EXISTS (SELECT FROM pg_replication_slots) OR EXISTS (SELECT FROM pg_stat_get_wal_senders())
			OR EXISTS (SELECT FROM pg_roles WHERE rolreplication AND NOT rolsuper) OR current_setting('wal_keep_size') <> '0'
			OR current_setting('archive_mode') <> 'off' OR to_regproc('aurora_replica_status') IS NOT NULL
	UNION ALL SELECT 'an event trigger would see it dropped' FROM pg_event_trigger WHERE evtenabled <> 'D'
	UNION ALL SELECT format('its oid may be stored in %s', attrelid::regclass) FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
		WHERE attrelid > (TABLE built_in) AND attnum > 0 AND atttypid IN (TABLE holders) AND relkind IN ('r', 'm', 'c')
	UNION ALL SELECT format('its oid may be stored as a %s', oid::regtype) FROM pg_type WHERE oid > (TABLE built_in) AND typbasetype IN (TABLE holders)
	UNION ALL SELECT format('process %s is using it', pid) FROM pg_locks
		WHERE relation = ANY($1::text::regclass::oid || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = $1::text::regclass))
			AND granted AND mode <> 'SIReadLock' AND pid IS DISTINCT FROM pg_backend_pid()
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
	LIMIT 1`

// checkUnobserved refuses if anyone could tell a swap from a refill.
func (d destination) checkUnobserved(ctx context.Context, env *flow.Env, tx pgx.Tx) error {
	reasons, err := collect[string](ctx, tx, observers, d.sqlName)
	if err != nil {
		return err
	}
	if len(reasons) > 0 {
		return noSwap(reasons[0])
	}
	lasting, err := snapshotsLast(ctx, env, []string{d.sqlName})
	if lasting {
		return noSwap("a long transaction may yet read its old rows")
	}
	return err
}
