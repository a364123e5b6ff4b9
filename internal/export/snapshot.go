package export

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// moment is the state of the source that all partitions read.
type moment struct {
	Snapshot string `json:"snapshot"`
	// Beacon is an advisory lock of the transaction that holds the snapshot. The
	// snapshot's name proves nothing: a server that restarts uses names again.
	Beacon int32  `json:"beacon"`
	Source source `json:"source"`
}

// beaconClass sets beacons apart from other programs' advisory locks.
const beaconClass = 0x57726578

var errLost = step.Hint(errors.New("the snapshot that the export was reading is gone"),
	"run the same command to start over; if nothing writes to the source, add --unchanging, which goes on after such a loss")

// settings make the text of a value the same in every session, and let a long read
// last. The name lets a later owner end the transaction, should we freeze in it.
func settings(tag string) string {
	return `SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL TimeZone = UTC;
		SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; SET LOCAL jit = off;
		SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
		SET LOCAL application_name = '` + tag + `';
		SELECT set_config('transaction_timeout', '0', true) WHERE current_setting('transaction_timeout', true) IS NOT NULL;`
}

// managerTx is READ COMMITTED, so that a snapshot can be taken after the locks are.
// The manager tries again after a lock timeout, and says what it is waiting for.
func managerTx(env *flow.Env) pgx.TxOptions {
	return pgx.TxOptions{BeginQuery: `BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL lock_timeout = '1s';` + settings(env.Engine.Tag)}
}

// end gives a connection back. Nothing was written, so nothing can be lost.
func end(tx pgx.Tx) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_ = tx.Rollback(ctx)
}

func (e export) describeNow(ctx context.Context, env *flow.Env) (source, error) {
	tx, err := env.DB.BeginTx(ctx, managerTx(env))
	if err != nil {
		return source{}, e.failed(err)
	}
	defer end(tx)
	return e.describe(ctx, tx)
}

// hold takes a snapshot, and keeps it until ctx ends. It also keeps the source
// locked against TRUNCATE and ALTER TABLE, whose effects no snapshot hides.
func (e export) hold(ctx context.Context, env *flow.Env) (at moment, err error) {
	pooled, err := env.DB.Acquire(ctx)
	if err != nil {
		return at, e.failed(err)
	}
	conn := pooled.Hijack() // or many exports at once would leave the pool empty
	release := func() { _ = conn.Close(context.WithoutCancel(ctx)) }
	defer func() {
		if err != nil {
			release()
		}
	}()
	tx, err := conn.BeginTx(ctx, managerTx(env))
	if err != nil {
		return at, e.failed(err)
	}
	if at.Source, err = e.describe(ctx, tx); err != nil {
		return at, err
	}
	at.Beacon = rand.Int32()
	err = tx.QueryRow(ctx, `SELECT pg_export_snapshot() FROM pg_advisory_xact_lock_shared($1, $2)`, beaconClass, at.Beacon).Scan(&at.Snapshot)
	if err != nil {
		return at, e.failed(err)
	}
	go func() {
		defer release()
		if awaitRival(ctx, tx) {
			env.Log.WarnContext(ctx, "giving the export's snapshot up, as another session waits to alter or lock its source")
		}
	}()
	return at, nil
}

// awaitRival returns true once a session has waited a while for the locks of tx.
// The next partition would queue behind that session, which waits for us, who wait
// for the partition: a deadlock that the server cannot see.
func awaitRival(ctx context.Context, tx pgx.Tx) (found bool) {
	for !found && flow.Sleep(ctx, time.Second) == nil {
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND locktype = 'relation'
			AND waitstart < clock_timestamp() - interval '3s' AND pg_backend_pid() = ANY(pg_blocking_pids(pid)))`).Scan(&found)
		if err != nil {
			return false
		}
	}
	return found
}

// held reports whether the snapshot and the locks have been kept until now.
func (at moment) held(ctx context.Context, tx pgx.Tx) (held bool, err error) {
	err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_locks
		WHERE locktype = 'advisory' AND classid = $1 AND objid = $2 AND objsubid = 2)`, beaconClass, at.Beacon).Scan(&held)
	return held, flow.FromDB(err)
}

// enter opens a transaction that sees the source as it was at the moment.
func (e export) enter(ctx context.Context, env *step.Env, at moment) (pgx.Tx, error) {
	tx, err := e.begin(ctx, env, "SET TRANSACTION SNAPSHOT '"+at.Snapshot+"';", func(tx pgx.Tx) (bool, error) {
		// Our own locks first: if the manager's still stand then, there was no gap between them.
		if _, err := e.lock(ctx, tx, at.Source.From); err != nil {
			return false, err
		}
		return at.held(ctx, tx)
	})
	if !errors.Is(err, errLost) || !e.Unchanging {
		return tx, err
	}
	return e.begin(ctx, env, "", func(tx pgx.Tx) (bool, error) {
		now, err := e.describe(ctx, tx)
		return now.equal(at.Source), err
	})
}

// begin returns errLost if the snapshot cannot be adopted, or if sound says no.
func (e export) begin(ctx context.Context, env *step.Env, adopt string, sound func(pgx.Tx) (bool, error)) (pgx.Tx, error) {
	tx, err := env.DB.BeginTx(ctx, pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;" + adopt + settings(env.Engine.Tag)})
	// Which of these stands for a snapshot that is gone depends on the server's version, and on timing.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && (refusal.Code == "22023" || refusal.Code == "42704" || refusal.Code == "55000") {
		return nil, errLost
	} else if err != nil {
		return nil, e.failed(err)
	}
	ok, err := sound(tx)
	if err == nil && !ok {
		err = errLost
	}
	if err != nil {
		end(tx)
		return nil, err
	}
	return tx, nil
}

func (e export) label() string {
	if e.Table != "" {
		return "table " + e.Table
	}
	return "the query"
}

func (e export) failed(err error) error {
	if err == nil {
		return nil
	}
	hint := ""
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && e.Query != "" {
		if hint = refusal.Hint; refusal.Code == "42601" || refusal.Code == "0A000" || refusal.Code == "25006" {
			hint = "the query must be one SELECT that changes nothing"
		}
	}
	return step.Hint(fmt.Errorf("read %s: %w", e.label(), flow.FromDB(err)), hint)
}
