package pg

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/pkg/step"
)

// After is a table reader's position.
type After struct {
	Key     *string `json:"key,omitempty"` // of the last row read, as text
	Rows    int64   `json:"rows,omitempty"`
	Through *string `json:"through,omitempty"` // the last key to read
}

// Select reads columns, an SQL select list, in key order and never with OFFSET.
// scan takes one row's values from left to right. It ends at the highest key that
// there was when the step was planned, or else when it first read.
//
// A reject is stored with the row's key and the longest value that scan took with
// [Fields.Bytes], or with the whole row as JSON if it could not be scanned.
func Select[T any](keys Keys, columns string, scan func(*Fields) T) step.Reader[T, After] {
	return &selectReader[T]{keys: keys, columns: columns, scan: scan}
}

// selectReader streams one page of rows at a time. Each page is a short
// transaction of its own, so that a slow step holds no old snapshot.
type selectReader[T any] struct {
	keys    Keys
	columns string
	scan    func(*Fields) T
	asText  bool // fetch values as text, and give every row its raw form
	source  keyed

	through *string // the last key to read
	key     []byte  // of the last row read; nil before the first
	raw     []byte  // of the same row, in chunk memory
	origin  step.Origin
	total   int64
	ended   bool

	tx       pgx.Tx
	rows     pgx.Rows
	fields   Fields
	pageSize int
	pageRows int
	opened   time.Time
	startup  time.Duration // how long the page's first row took
}

func (r *selectReader[T]) Open(ctx context.Context, env *step.Env, from After) (err error) {
	r.total, r.pageSize, r.key, r.ended = from.Rows, 4096, nil, false
	if from.Key == nil {
		from.Key = r.keys.After
	}
	if from.Key != nil {
		r.key = append([]byte{}, *from.Key...)
	}
	r.through = cmp.Or(r.keys.Through, from.Through)
	if r.source, err = r.keys.Source.describe(ctx, env); err != nil || r.through != nil {
		return err
	}
	r.through, err = r.source.lastKey(ctx)
	r.ended = r.through == nil
	return err
}

func (r *selectReader[T]) Read(ctx context.Context) (item T, err error) {
	for r.rows == nil || !r.rows.Next() {
		if err := r.turnPage(ctx); err != nil {
			return item, err
		}
	}
	values := r.rows.RawValues()
	if !r.source.indexed {
		// The last value is ours: it is not NULL if the next row has the same key.
		switch last := len(values) - 1; {
		case values[0] == nil:
			return item, r.source.badKey("holds a NULL")
		case values[last] != nil:
			return item, r.source.badKey(fmt.Sprintf("holds %q more than once", values[0]))
		default:
			values = values[:last]
		}
	}
	if r.pageRows == 0 {
		r.startup = time.Since(r.opened)
	}
	if r.key = append(r.key[:0], values[0]...); r.key == nil {
		r.key = []byte{}
	}
	r.pageRows++
	r.total++
	r.fields.start(ctx, values, r.pageRows == 1)
	item = r.scan(&r.fields)
	if r.raw = r.fields.longest; r.asText || r.fields.err != nil {
		r.raw = r.fields.asJSON()
	}
	return item, r.fields.err
}

// turnPage ends the page that has been read and opens the next, if there may be one.
func (r *selectReader[T]) turnPage(ctx context.Context) error {
	if r.rows != nil {
		err := r.rows.Err()
		held, _ := r.rows.(*heldPage)
		r.closePage()
		if err != nil {
			return r.source.failed(err)
		}
		r.ended = r.pageRows < r.pageSize
		// A query that is slow to start needs pages long enough to be worth the wait.
		switch {
		case held != nil && held.cut:
			r.ended, r.pageSize = false, r.pageRows
		case held != nil:
			r.pageSize = max(int(min(4*int64(r.pageRows), int64(r.pageRows)*heldPageBytes/int64(held.size+1))), 1)
		case time.Since(r.opened) < max(time.Second, 10*r.startup):
			r.pageSize *= 4
		default:
			r.pageSize = max(r.pageSize/2, 64)
		}
	}
	if r.ended {
		return step.ErrEnd
	}

	var settings string
	if r.source.indexed {
		// Without a sort, rows flow at once even from a table that has no statistics.
		settings = "SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0"
	}
	var err error
	if r.tx, err = r.source.begin(ctx, settings); err != nil {
		return r.source.failed(err)
	}
	sql, args := r.pageQuery()
	r.pageRows, r.opened = 0, time.Now()
	if r.rows, err = r.tx.Query(ctx, sql, args...); err != nil {
		return r.source.failed(err)
	}
	if pooled(r.tx) {
		r.rows = holdPage(r.rows)
		r.fields.describe(r.rows)
		r.fields.types = pgtype.NewMap() // the connection's own goes back to the pool with it
		endRead(r.tx)
		r.tx = nil
		return nil
	}
	r.fields.describe(r.rows)
	return nil
}

func (r *selectReader[T]) pageQuery() (string, []any) {
	key, where, args := r.source.key, "true", r.source.args(r.pageSize)
	limit := len(args)
	bound := func(operator, value string) {
		args = append(args, value)
		where += fmt.Sprintf(" AND %s %s $%d::text::%s", key, operator, len(args), r.source.keyType)
	}
	if r.key != nil {
		bound(">", string(r.key))
	}
	bound("<=", *r.through)
	columns := r.columns
	if !r.source.indexed {
		// The window sees past the LIMIT, and equal keys lie in the same range.
		columns += fmt.Sprintf(", nullif(%s = lead(%[1]s) OVER (ORDER BY %[1]s), false)", key)
	}
	keyText := key + "::text"
	if r.asText {
		args = append([]any{pgx.QueryResultFormats{pgx.TextFormatCode}}, args...)
		if r.source.integerKey() {
			keyText = key // it comes as the same text, with less work
		}
	}
	return fmt.Sprintf("SELECT %s, %s FROM %s WHERE %s ORDER BY %s LIMIT $%d", keyText, columns, r.source.from, where, key, limit), args
}

func (r *selectReader[T]) closePage() {
	if r.rows != nil {
		r.rows.Close()
	}
	if r.tx != nil {
		endRead(r.tx)
	}
	r.tx, r.rows = nil, nil
}

func (r *selectReader[T]) Checkpoint() After {
	if r.key == nil {
		return After{}
	}
	return After{Key: new(string(r.key)), Rows: r.total, Through: r.through}
}

func (r *selectReader[T]) Origin() *step.Origin {
	r.origin = step.Origin{Input: r.source.label(), Raw: r.raw}
	if n, ok := plainInteger(view(r.key)); ok && r.source.integerKey() {
		r.origin.Unit, r.origin.Position = r.source.Key, n
	} else {
		r.origin.Input += " " + r.source.Key + ` "` + view(r.key) + `"`
	}
	return &r.origin
}

func (r *selectReader[T]) Progress() int64 { return r.total }

func (r *selectReader[T]) Close() error {
	r.closePage()
	return nil
}
