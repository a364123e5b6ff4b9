package repo

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A former owner's open transactions are ended, and with them its locks. The
// backends are found by name, as a stored pid may be someone else's by now. Those
// of a role that we may not signal are left; the fence still keeps them from committing.
const (
	evictWhere = `
		SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL) a JOIN pg_roles r ON r.oid = a.usesysid
		WHERE starts_with(application_name, $1) AND datid = (SELECT oid FROM pg_database WHERE datname = current_database())
			AND (current_setting('is_superuser')::boolean OR NOT rolsuper AND (pg_has_role(r.oid, 'USAGE') OR pg_has_role('pg_signal_backend', 'USAGE')))
			AND `
	evictTokens = evictWhere + `substr(application_name, length($1) + 1) = ANY($2)`
)

func (tx Tx) evict(ctx context.Context, tokens []string) error {
	if len(tokens) == 0 {
		return nil
	}
	if err := tx.exec(ctx, `SELECT pg_stat_clear_snapshot()`); err != nil {
		return err
	}
	return tx.exec(ctx, evictTokens, tx.store.Tag(""), tokens)
}

// EvictStrays ends transactions that have outlived their lease: those of an owner
// that woke after it was replaced, and froze again.
func (s *Store) EvictStrays(ctx context.Context) error {
	return s.quick(ctx, func(b *batch) {
		b.add(evictWhere+`xact_start < clock_timestamp() - $2::interval AND application_name ~ ':[A-Z2-7]+$'
			AND NOT EXISTS (SELECT FROM wr.lease WHERE $1 || token = application_name)`, s.Tag(""), LeaseTime)
	})
}

// evictCutOff ends short transactions whose last bytes never arrived. They belong to no
// lease, and the server's idle timeout does not apply in the middle of a statement.
func (b *batch) evictCutOff() {
	b.add(evictWhere+`application_name ~ ':(quick|register|launcher|migrate)$' AND wait_event = 'ClientRead'
		AND state_change < clock_timestamp() - interval '3 s'`, b.store.Tag(""))
}

// revoke takes the partitions p of steps s that meet a condition from their owners.
func (tx Tx) revoke(ctx context.Context, condition string, args ...any) error {
	_, err := tx.revokeAndList(ctx, condition, args...)
	return err
}

func (tx Tx) revokeAndList(ctx context.Context, condition string, args ...any) (partitions []int64, err error) {
	type owned struct {
		Partition int64
		Token     string
	}
	claims, err := query(ctx, tx.store, tx, pgx.RowToStructByPos[owned], `
		SELECT p.id, p.token FROM wr.step s JOIN wr.partition p ON p.step_id = s.id WHERE p.token IS NOT NULL AND `+condition, args...)
	if err != nil || len(claims) == 0 {
		return nil, err
	}
	ids, tokens := make([]int64, len(claims)), make([]string, len(claims))
	for i, claim := range claims {
		ids[i], tokens[i] = claim.Partition, claim.Token
	}
	// First, as a frozen owner may hold the very row that is to be updated.
	if err := tx.evict(ctx, tokens); err != nil {
		return nil, err
	}
	return query(ctx, tx.store, tx, pgx.RowTo[int64], `
		WITH gone AS (DELETE FROM wr.lease WHERE token = ANY($2))
		UPDATE wr.partition SET status = 'PENDING', token = NULL WHERE id = ANY($1) AND token = ANY($2) RETURNING id`, ids, tokens)
}

// Blockers describes who holds locks that an execution's transactions wait for.
func (s *Store) Blockers(ctx context.Context, execution int64) ([]string, error) {
	return query(ctx, s, s.pool, pgx.RowTo[string], `
		SELECT DISTINCT format('process %s (%s)', blocker.pid, concat_ws(', ', blocker.usename, nullif(blocker.application_name, '')))
		FROM wr.lease l JOIN pg_stat_activity waiter ON waiter.application_name = $1 || l.token
		JOIN pg_stat_activity blocker ON blocker.pid = ANY(pg_blocking_pids(waiter.pid))
		WHERE l.execution_id = $2 ORDER BY 1`, s.Tag(""), execution)
}
