package repo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/flow"
)

// DefaultSchema is where state lives unless another schema is named.
const DefaultSchema = "windrow"

// Store is the state of one deployment: one schema of one database.
type Store struct {
	pool        *pgxpool.Pool
	schema      string
	prefix      string   // what "wr." stands for in our SQL
	statements  sync.Map // SQL as written here → as sent
	deployment  string
	heart       *heart
	lastBinding atomic.Pointer[binding]
}

// Open prepares the state in schema, migrating it if need be. The Store borrows
// pool, and keeps one connection of its own for heartbeats.
func Open(ctx context.Context, pool *pgxpool.Pool, schema string) (*Store, error) {
	if len(schema) > 63 || strings.HasPrefix(schema, "pg_") {
		return nil, flow.Refuse(fmt.Errorf("%q cannot be the state schema: Postgres allows 63 bytes, and keeps the prefix pg_ for itself", schema))
	}
	s := &Store{pool: pool, schema: schema, prefix: tablePrefix(schema)}
	if err := s.migrate(ctx); err != nil {
		return nil, err
	}
	if err := pool.QueryRow(ctx, s.sql(`SELECT id FROM wr.deployment`)).Scan(&s.deployment); err != nil {
		return nil, fmt.Errorf("read the deployment's id: %w", err)
	}
	var err error
	s.heart, err = startHeart(ctx, s)
	return s, err
}

// Close stops renewing leases.
func (s *Store) Close() { s.heart.stop() }

// Pool returns the pool that the Store was opened on.
func (s *Store) Pool() *pgxpool.Pool { return s.pool }

// Schema returns the name of the schema that holds the state.
func (s *Store) Schema() string { return s.schema }

// Ping checks the database on the heartbeat's connection, which no step can keep busy.
func (s *Store) Ping(ctx context.Context) error { return s.heart.pool.Ping(ctx) }

// Deployment returns the id that sets this state apart from any other.
func (s *Store) Deployment() string { return s.deployment }

// Tag returns the application_name of the transactions of a token's owner.
func (s *Store) Tag(token string) string { return "windrow:" + s.deployment + ":" + token }

// The tables carry a prefix so that they can share a schema with a user's own.
func tablePrefix(schema string) string { return pgx.Identifier{schema}.Sanitize() + ".windrow_" }

func (s *Store) sql(written string) string {
	sent, ok := s.statements.Load(written)
	if !ok {
		sent = strings.ReplaceAll(written, "wr.", s.prefix)
		s.statements.Store(written, sent)
	}
	return sent.(string) //nolint:errcheck // the map holds nothing else
}

func newToken() string { return rand.Text() }

// batch is a short transaction that is sent in one round trip. It cannot be left
// open by a process that freezes, and it ignores the server's default isolation.
type batch struct {
	store *Store
	pgx.Batch
}

// quick runs a batch that does not wait for the disk.
func (s *Store) quick(ctx context.Context, build func(b *batch)) error {
	return s.quickOn(ctx, s.pool, build)
}

func (s *Store) quickOn(ctx context.Context, pool *pgxpool.Pool, build func(b *batch)) error {
	b := &batch{store: s}
	b.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	b.Queue(`SELECT set_config('synchronous_commit', 'off', true), set_config('application_name', $1, true)`, s.Tag("quick"))
	build(b)
	b.Queue("COMMIT")
	// None of these takes long, so silence means that the connection is dead.
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return flow.FromDB(pool.SendBatch(ctx, &b.Batch).Close())
}

func (b *batch) add(sql string, args ...any) *pgx.QueuedQuery {
	return b.Queue(b.store.sql(sql), args...)
}

// scanInto reads a query's row, if it has one, and notes in found whether it did.
func scanInto(q *pgx.QueuedQuery, found *bool, dest ...any) {
	q.QueryRow(func(row pgx.Row) error {
		err := row.Scan(dest...)
		if *found = err == nil; errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		return err
	})
}

// The ways in which a transaction can commit. The durable one keeps any stricter
// setting that the server has.
const (
	lazily  = "SET LOCAL synchronous_commit = off"
	durably = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
)

// begin opens a transaction that a later owner can find by token.
func (s *Store) begin(ctx context.Context, token, settings string) (pgx.Tx, error) {
	tx, err := s.pool.BeginTx(ctx, pgx.TxOptions{
		BeginQuery: "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL application_name = '" + s.Tag(token) + "'; " + settings,
	})
	return tx, flow.FromDB(err)
}

// abort rolls tx back, and marks cause as an outage if the connection has broken.
func abort(ctx context.Context, tx pgx.Tx, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := tx.Rollback(ctx); err != nil && !errors.Is(err, pgx.ErrTxClosed) && !errors.Is(cause, flow.ErrClaimLost) {
		return flow.Mark(cause, flow.ErrOutage)
	}
	return cause
}

// Tx is a durable transaction on the state.
type Tx struct {
	store *Store
	pgx.Tx
}

func (s *Store) transact(ctx context.Context, token string, fn func(tx Tx) error) error {
	// The timeout frees the locks of a process that freezes between statements.
	tx, err := s.begin(ctx, token, "SET LOCAL idle_in_transaction_session_timeout = '10min'; "+durably)
	if err != nil {
		return err
	}
	if err := flow.Guard(func() error { return fn(Tx{s, tx}) }); err != nil {
		return abort(ctx, tx, err)
	}
	return flow.FromDB(tx.Commit(ctx))
}

func (tx Tx) exec(ctx context.Context, sql string, args ...any) error {
	_, err := tx.Exec(ctx, tx.store.sql(sql), args...)
	return err
}

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func query[T any](ctx context.Context, s *Store, db querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, _ := db.Query(ctx, s.sql(sql), args...) // CollectRows reports the error
	values, err := pgx.CollectRows(rows, scan)
	return values, flow.FromDB(err)
}

// asJSON passes a value to a json column as text, which needs no type lookup.
func asJSON[T any](value T) string {
	raw, _ := json.Marshal(value) //nolint:errchkjson // only the engine's own plain types come here
	return string(raw)
}

// storable makes any message fit a text column. Errors quote users' data, which
// may hold bytes that Postgres refuses.
func storable(text string) string {
	const limit = 16 << 10
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", `\x00`), "\uFFFD")
}

// words returns an error and its hint as they are stored.
func words(err error) (message, hint string) {
	if err == nil || errors.Is(err, flow.ErrStopped) {
		return "", ""
	}
	return storable(flow.Redact(err.Error())), storable(flow.Redact(flow.HintOf(err)))
}
