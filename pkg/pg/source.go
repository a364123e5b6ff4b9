package pg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pooler"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Source is a table, a view or a query, to be read in the order of a key.
type Source struct {
	Table string `json:"table,omitempty"`
	// Query is a SELECT to read in place of a table. It runs once for each page
	// of rows, so an index should lead to its key. Args are its $1, $2 and so on.
	Query string   `json:"query,omitempty"`
	Args  []string `json:"args,omitempty"`
	// Key is a unique column that is never NULL, of any type that can be sorted.
	// A table must guarantee that. In a view or a query it is checked while
	// reading, and fails the step before a row can be lost.
	Key string `json:"key"`
	// URLEnv names the environment variable that holds, on the manager and on the
	// workers, the URL of the Postgres to read. By default that is the job's own.
	URLEnv string `json:"url_env,omitempty"`
}

// All is every row of s, for a step that is not partitioned.
func (s Source) All() Keys { return Keys{Source: s} }

// label names s in messages.
func (s Source) label() string { return cmp.Or(s.Table, "the query") }

func (s Source) failed(err error) error {
	if s.URLEnv != "" {
		return fmt.Errorf("read %s from the database in %s: %w", s.label(), s.URLEnv, flow.FromDB(err))
	}
	return fmt.Errorf("read %s: %w", s.label(), flow.FromDB(err))
}

func (s Source) badKey(problem string) error {
	return step.Hint(fmt.Errorf("column %q of %s %s, so it cannot mark a place among the rows", s.Key, s.label(), problem),
		"use a key that is unique and never NULL, such as the primary key")
}

// keyed is a Source as its database has it.
type keyed struct {
	Source
	db  *pgxpool.Pool
	tag string

	from    string // what to select from, under the name source
	key     string // the key, as an expression
	keyType string
	keyOID  uint32
	indexed bool  // a table whose constraints vouch for the key
	bytes   int64 // if indexed
}

func (s Source) describe(ctx context.Context, env *step.Env) (k keyed, err error) {
	if (s.Table == "") == (s.Query == "") || s.Key == "" || s.Table != "" && len(s.Args) > 0 {
		return k, errors.New("a pg.Source needs a Key, and either a Table or a Query with its Args")
	}
	k = keyed{Source: s, db: env.DB, tag: env.Engine.Tag, key: "source." + quote(s.Key)}
	if s.URLEnv != "" {
		if k.db, err = otherDatabase(ctx, s.URLEnv); err != nil {
			return k, err
		}
	}
	if s.Query != "" {
		k.from = "(\n" + strings.TrimRight(s.Query, "; \t\r\n") + "\n) AS source"
	} else if err := k.describeTable(ctx, env); err != nil || k.indexed {
		return k, err
	}
	return k, k.read(ctx, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, "SELECT "+k.key+" FROM "+k.from+" LIMIT 0", k.args()...) // Err reports the error
		var modifier int32
		for _, column := range rows.FieldDescriptions() {
			k.keyOID, modifier = column.DataTypeOID, column.TypeModifier
		}
		if rows.Close(); rows.Err() != nil {
			return rows.Err()
		}
		return tx.QueryRow(ctx, `SELECT format_type($1, $2)`, k.keyOID, modifier).Scan(&k.keyType)
	})
}

// describeTable refuses a key that could tie or be NULL where a constraint could
// rule that out. None can in a view, or across tables that inherit from another.
func (k *keyed) describeTable(ctx context.Context, env *step.Env) (err error) {
	var table relation
	if k.URLEnv == "" {
		table, err = find(ctx, env, k.db, k.Table)
	} else if table, err = lookUp(ctx, k.db, k.Table); err != nil {
		err = k.failed(err)
	}
	if err != nil {
		return err
	}
	k.from = table.name + " AS source"
	var sound bool
	err = k.db.QueryRow(ctx, `
		SELECT format_type(atttypid, atttypmod), atttypid, relkind = 'p' OR relkind = 'r' AND NOT relhassubclass,
			attnotnull AND EXISTS (
				SELECT FROM pg_index WHERE indrelid = attrelid AND indisunique AND indisvalid
					AND indnkeyatts = 1 AND indkey[0] = attnum AND indpred IS NULL),
			coalesce((SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree(attrelid)), pg_relation_size(attrelid))::bigint
		FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE attrelid = $1 AND attname = $2 AND attnum > 0`,
		table.oid, k.Key).Scan(&k.keyType, &k.keyOID, &k.indexed, &sound, &k.bytes)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return fmt.Errorf("table %s has no column %q", k.Table, k.Key)
	case err != nil:
		return k.failed(err)
	case k.indexed && !sound:
		return step.Hint(k.badKey("may hold equal or NULL values"),
			"use the primary key, or a NOT NULL column with a unique index of its own; or read the table through a query, whose key is checked row by row")
	}
	return nil
}

func (k *keyed) integerKey() bool {
	return k.keyOID == pgtype.Int8OID || k.keyOID == pgtype.Int4OID || k.keyOID == pgtype.Int2OID
}

// args returns the query's own arguments, and then more.
func (k *keyed) args(more ...any) []any {
	args := make([]any, len(k.Args), len(k.Args)+len(more))
	for i, arg := range k.Args {
		args[i] = arg
	}
	return append(args, more...)
}

// begin opens a transaction in which a value's text is exact and means the same to
// every connection. Its name lets a later owner end it, should we freeze in it.
func (k *keyed) begin(ctx context.Context, settings string) (pgx.Tx, error) {
	return k.db.BeginTx(ctx, pgx.TxOptions{BeginQuery: `BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;
		SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex;
		SET LOCAL jit = off; SET LOCAL application_name = '` + k.tag + `';` + settings})
}

// read runs fn in a transaction of its own.
func (k *keyed) read(ctx context.Context, fn func(pgx.Tx) error) error {
	tx, err := k.begin(ctx, "")
	if err == nil {
		defer endRead(tx)
		err = fn(tx)
	}
	if err != nil {
		return k.failed(err)
	}
	return nil
}

// endRead gives the connection back. Nothing was written, so nothing can be lost.
func endRead(tx pgx.Tx) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_ = tx.Rollback(ctx)
}

// lastKey returns the highest key, or nil if there are no rows. It refuses a NULL,
// which no range of keys would reach, and which comes first in this order.
func (k *keyed) lastKey(ctx context.Context) (*string, error) {
	var last []*string
	err := k.read(ctx, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, fmt.Sprintf("SELECT %s::text FROM %s ORDER BY %[1]s DESC LIMIT 1", k.key, k.from), k.args()...) // CollectRows reports the error
		last, err = pgx.CollectRows(rows, pgx.RowTo[*string])
		return err
	})
	switch {
	case err != nil || len(last) == 0:
		return nil, err
	case last[0] == nil:
		return nil, k.badKey("holds a NULL")
	}
	return last[0], nil
}

// otherPools has one pool for each URL, which all steps share. A pool that nobody
// uses closes its connections within seconds.
var otherPools = struct {
	sync.Mutex
	byURL map[string]*pgxpool.Pool
}{byURL: map[string]*pgxpool.Pool{}}

func otherDatabase(ctx context.Context, variable string) (*pgxpool.Pool, error) {
	if strings.ContainsAny(variable, ":= ") {
		return nil, errors.New("URLEnv takes the name of an environment variable, not the URL itself")
	}
	url := os.Getenv(variable)
	if url == "" {
		return nil, flow.Decline(step.Hint(fmt.Errorf("the environment variable %s is not set", variable),
			"set it to the URL of the database to read, for the manager and for every worker"))
	}
	otherPools.Lock()
	defer otherPools.Unlock()
	if pool, ok := otherPools.byURL[url]; ok {
		return pool, nil
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // whose text may hold the password
		return nil, fmt.Errorf("the environment variable %s does not hold a valid Postgres URL", variable)
	}
	// A reader holds one connection, so the workers' slots are the real limit.
	config.MaxConns = max(config.MaxConns, 256)
	config.MaxConnIdleTime, config.HealthCheckPeriod, config.PingTimeout = 3*time.Second, time.Second, 5*time.Second
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, 10*time.Second)
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	config.ConnConfig.RuntimeParams["standard_conforming_strings"] = "on"
	pooler.Suit(config.ConnConfig)
	config.AfterConnect = markDirect
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err == nil {
		otherPools.byURL[url] = pool
	}
	return pool, err
}
