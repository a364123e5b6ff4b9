package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// A table is one that every contender of a suite must fill.
type table struct {
	name       string
	key        string // a bigint column
	columns    string
	definition string
}

// A digest sums up a table's rows, whatever their order.
type digest struct {
	Table    string
	Rows     int64
	Checksum string
}

// digestQuery hashes each record's hash again. That one is linear in its
// columns, so values that had swapped rows would cancel out in the sum.
const digestQuery = `
	SELECT count(*), coalesce(sum(hashtextextended(hash_record_extended(ROW(%[1]s), 0)::text, 0)), 0)::text,
	       EXISTS (SELECT FROM pg_class c JOIN pg_index i ON i.indrelid = c.oid
	               WHERE c.oid = '%[2]s'::regclass AND c.relpersistence = 'p' AND i.indisprimary)
	FROM %[2]s`

// inlineStorage keeps rows that fit in a page from being compressed or moved out of line.
const inlineStorage = "WITH (toast_tuple_target = 8160)"

// createTables takes storage options such as inlineStorage, or none.
func (s *server) createTables(ctx context.Context, tables []table, storage string) error {
	var statements []string
	for _, t := range tables {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s) %s", t.name, t.definition, storage))
	}
	return execOn(ctx, s.url, statements...)
}

// digests also refuses a table that is cheaper to fill than the one asked for.
func (s *server) digests(ctx context.Context, tables []table) ([]digest, error) {
	digests := make([]digest, len(tables))
	return digests, s.inParallel(ctx, len(tables), func(ctx context.Context, conn *pgx.Conn, i int) error {
		t, d := tables[i], &digests[i]
		d.Table = t.name
		query := fmt.Sprintf(digestQuery, t.columns, t.name)
		var ordinary bool
		if err := conn.QueryRow(ctx, query).Scan(&d.Rows, &d.Checksum, &ordinary); err != nil {
			return fmt.Errorf("check %s: %w", t.name, err)
		}
		if !ordinary {
			return fmt.Errorf("%s is not a logged table with a primary key", t.name)
		}
		return nil
	})
}
