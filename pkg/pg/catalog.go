package pg

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// querier is a pool, a connection or a transaction.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// relation is a table as the catalog has it.
type relation struct {
	name string // quoted, with its schema
	oid  uint32
	mark string // a word for it and each partition, which changes on DROP and TRUNCATE
}

var errNoTable = errors.New("does not exist")

// find looks a table up. Inside [Replace], a table's name leads to its staging table.
func find(ctx context.Context, env *step.Env, db querier, table string) (relation, error) {
	if stage, ok := env.Engine.Staged(flow.StageTable, table); ok {
		return lookUp(ctx, db, stage.Location)
	}
	return lookUp(ctx, db, table)
}

func lookUp(ctx context.Context, db querier, table string) (relation, error) {
	var rel relation
	err := db.QueryRow(ctx, `
		SELECT format('%s.%I', relnamespace::regnamespace, relname), oid, (
			SELECT string_agg(part.oid || '/' || part.relfilenode, ' ' ORDER BY part.oid) FROM pg_class part
			WHERE part.oid = ANY(c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid))))
		FROM pg_class c WHERE oid = to_regclass($1)`, table).Scan(&rel.name, &rel.oid, &rel.mark)
	if errors.Is(err, pgx.ErrNoRows) {
		return rel, fmt.Errorf("table %s %w", table, errNoTable)
	}
	if err != nil {
		return rel, fmt.Errorf("look up table %s: %w", table, flow.FromDB(err))
	}
	return rel, nil
}

// collect runs a query and returns its only column.
func collect[T any](ctx context.Context, db querier, sql string, args ...any) ([]T, error) {
	rows, _ := db.Query(ctx, sql, args...) // CollectRows reports the error
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	return values, flow.FromDB(err)
}

// execAll runs statements in one round trip.
func execAll(ctx context.Context, tx pgx.Tx, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	_, err := tx.Exec(ctx, strings.Join(statements, "; "))
	return err
}
