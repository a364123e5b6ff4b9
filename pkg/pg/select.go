package pg

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// After is a table reader's position.
type After struct {
	Key  *string `json:"key,omitempty"` // of the last row read, as text
	Rows int64   `json:"rows,omitempty"`
}

// Select reads columns, an SQL select list, in key order and never with OFFSET.
// scan takes one row's values from left to right.
func Select[T any](keys Keys, columns string, scan func(*Fields) T) step.Reader[T, After] {
	return &selectReader[T]{keys: keys, columns: columns, scan: scan}
}

// selectReader streams one page of rows at a time. Each page is a short
// transaction of its own, so that a slow step holds no old snapshot.
type selectReader[T any] struct {
	keys    Keys
	columns string
	scan    func(*Fields) T
	env     *step.Env
	table   keyedTable

	key   []byte // of the last row read; nil before the first
	total int64
	ended bool

	tx       pgx.Tx
	rows     pgx.Rows
	fields   Fields
	pageSize int
	pageRows int
	opened   time.Time
}

func (r *selectReader[T]) Open(ctx context.Context, env *step.Env, from After) (err error) {
	r.env, r.total, r.pageSize, r.key, r.ended = env, from.Rows, 4096, nil, false
	if from.Key == nil {
		from.Key = r.keys.After
	}
	if from.Key != nil {
		r.key = append([]byte{}, *from.Key...)
	}
	r.table, err = r.keys.Source.describe(ctx, env)
	return err
}

func (r *selectReader[T]) Read(ctx context.Context) (item T, err error) {
	for r.rows == nil || !r.rows.Next() {
		if err := r.turnPage(ctx); err != nil {
			return item, err
		}
	}
	values := r.rows.RawValues()
	if r.key = append(r.key[:0], values[0]...); r.key == nil {
		r.key = []byte{}
	}
	r.pageRows++
	r.total++
	r.fields.start(ctx, values)
	item = r.scan(&r.fields)
	return item, r.fields.err
}

// turnPage ends the page that has been read and opens the next, if there may be one.
func (r *selectReader[T]) turnPage(ctx context.Context) error {
	if r.rows != nil {
		err := r.rows.Err()
		r.closePage()
		if err != nil {
			return r.failed(err)
		}
		r.ended = r.pageRows < r.pageSize
		if time.Since(r.opened) < time.Second {
			r.pageSize *= 4
		} else {
			r.pageSize = max(r.pageSize/2, 64)
		}
	}
	if r.ended {
		return step.ErrEnd
	}

	var err error
	// The name lets a later owner end this transaction, should we freeze in it.
	// Without a sort, rows flow at once even from a table that has no statistics.
	r.tx, err = r.env.DB.BeginTx(ctx, pgx.TxOptions{BeginQuery: `BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;
		SET LOCAL enable_sort = off; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;
		SET LOCAL application_name = '` + r.env.Engine.Tag + `'`})
	if err != nil {
		return r.failed(err)
	}
	sql, args := r.pageQuery()
	r.pageRows, r.opened = 0, time.Now()
	if r.rows, err = r.tx.Query(ctx, sql, args...); err != nil {
		return r.failed(err)
	}
	r.fields.describe(r.rows)
	return nil
}

func (r *selectReader[T]) pageQuery() (string, []any) {
	key := "source." + quote(r.keys.Source.Key)
	where, args := "true", []any{r.pageSize}
	bound := func(operator, value string) {
		args = append(args, value)
		where += fmt.Sprintf(" AND %s %s $%d::text::%s", key, operator, len(args), r.table.keyType)
	}
	if r.key != nil {
		bound(">", string(r.key))
	}
	if r.keys.Through != nil {
		bound("<=", *r.keys.Through)
	}
	return fmt.Sprintf("SELECT %s::text, %s FROM %s AS source WHERE %s ORDER BY %[1]s LIMIT $1", key, r.columns, r.table.name, where), args
}

func (r *selectReader[T]) failed(err error) error {
	return fmt.Errorf("read %s: %w", r.keys.Source.Table, flow.FromDB(err))
}

// closePage gives the connection back. Nothing was written, so nothing can be lost.
func (r *selectReader[T]) closePage() {
	if r.rows != nil {
		r.rows.Close()
	}
	if r.tx != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = r.tx.Rollback(ctx)
	}
	r.tx, r.rows = nil, nil
}

func (r *selectReader[T]) Checkpoint() After {
	if r.key == nil {
		return After{}
	}
	return After{Key: new(string(r.key)), Rows: r.total}
}

func (r *selectReader[T]) Origin() step.Origin {
	origin := step.Origin{Input: r.keys.Source.Table}
	if n, err := strconv.ParseInt(string(r.key), 10, 64); err == nil {
		origin.Unit, origin.Position = r.keys.Source.Key, n
	} else {
		origin.Input = fmt.Sprintf("%s %s %q", origin.Input, r.keys.Source.Key, r.key)
	}
	return origin
}

func (r *selectReader[T]) Progress() int64 { return r.total }

func (r *selectReader[T]) Close() error {
	r.closePage()
	return nil
}
