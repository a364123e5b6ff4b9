// Package pglock locks users' tables without making others queue behind the wait.
package pglock

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Mode is a mode of LOCK TABLE.
type Mode string

// The modes, named for whom they shut out.
const (
	Writers  Mode = "EXCLUSIVE"
	Everyone Mode = "ACCESS EXCLUSIVE"
)

// Take takes a table lock or gives up soon, because everyone who comes later queues
// behind a request that waits. Its error names the blockers and is an outage, so
// the manager tries again.
func Take(ctx context.Context, env *flow.Env, tx pgx.Tx, table string, mode Mode) error {
	var blockers []string
	var vacuum bool
	err := env.DB.QueryRow(ctx, `
		SELECT array_agg(DISTINCT format('process %s (%s)', l.pid, concat_ws(', ', coalesce(usename, 'autovacuum'), nullif(application_name, '')))),
			coalesce(bool_and(usename IS NULL), false)
		FROM pg_locks l JOIN pg_stat_activity USING (pid)
		WHERE relation = $1::text::regclass AND granted AND datname = current_database() AND database = datid
			AND application_name <> $2 AND ($3 OR mode <> 'AccessShareLock')`,
		table, env.Engine.Tag, mode == Everyone).Scan(&blockers, &vacuum)
	if err != nil {
		return flow.FromDB(err)
	}
	patience := "100ms"
	if vacuum {
		patience = "1500ms" // autovacuum gives way only to a request that has waited a second
	}
	_, err = tx.Exec(ctx, fmt.Sprintf(`SET LOCAL lock_timeout = '%s'; LOCK TABLE %s IN %s MODE; SET LOCAL lock_timeout TO DEFAULT`, patience, table, mode))
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == "55P03" && len(blockers) > 0 {
		return flow.Mark(fmt.Errorf("table %s is in use by %s", table, strings.Join(blockers, ", ")), flow.ErrOutage)
	}
	return err
}
