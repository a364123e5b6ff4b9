package pg

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

// spareSnapshots turns the renames over existing tables into refills if some transaction may be older than the
// staged rows. After a rename it would see neither all of those nor the old ones, which go with their table.
func spareSnapshots(ctx context.Context, env *flow.Env, renames []renaming) ([]renaming, []refill, error) {
	var tables []string
	var refills []refill
	for _, r := range renames {
		if r.exists {
			tables, refills = append(tables, r.sqlName), append(refills, r.refillFrom(r.staging))
		}
	}
	if len(tables) == 0 {
		return renames, nil, nil
	}
	if lasting, err := snapshotsLast(ctx, env, tables); err != nil || !lasting {
		return renames, nil, err
	}
	env.Log.InfoContext(ctx, "a long transaction may yet read the old rows of "+strings.Join(tables, ", ")+", so they are replaced row by row, which is slower")
	return slices.DeleteFunc(renames, func(r renaming) bool { return r.exists }), refills, nil
}

// snapshotsLast reports whether any transaction that has a snapshot now still has one after a short wait. Later
// snapshots see all that was staged. Those who have a lock on one of the tables do not count, since a rename waits for them.
func snapshotsLast(ctx context.Context, env *flow.Env, tables []string) (bool, error) {
	const patience, pause = time.Second, 5 * time.Millisecond
	var holders []string // nil stands for all
	for deadline := time.Now().Add(patience); ; time.Sleep(pause) {
		var err error
		holders, err = collect[string](ctx, env.DB, `
			SELECT virtualxid FROM pg_locks own JOIN pg_stat_activity USING (pid)
			WHERE virtualxid = virtualtransaction AND coalesce(virtualxid = ANY($1), true)
				AND backend_xmin IS NOT NULL AND datname = current_database() AND usename IS NOT NULL
				AND pid <> pg_backend_pid() AND application_name <> $2
				AND NOT EXISTS (SELECT FROM pg_locks WHERE pid = own.pid AND granted AND mode <> 'SIReadLock' AND relation = ANY($3::text[]::regclass[]))`,
			holders, env.Engine.Tag, tables)
		if err != nil || len(holders) == 0 {
			return false, err
		}
		if time.Now().After(deadline) {
			return true, nil
		}
	}
}
