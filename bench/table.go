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
	keyless    bool // it is not meant to have a primary key
}

func (t table) create(storage string) string {
	return fmt.Sprintf("CREATE TABLE %s (%s) %s", t.name, t.definition, storage)
}

func (t table) addKey() string {
	return fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (%s)", t.name, t.key)
}

// A digest sums up a table's rows, whatever their order.
type digest struct {
	Table    string
	Rows     int64
	Checksum string
}

// digestQuery hashes each record's hash again. That one is linear in its
// columns, so values that had swapped rows would cancel out in the sum.
const digestQuery = `SELECT count(*), coalesce(sum(hashint8extended(hash_record_extended(ROW(%s), 0), 0)), 0)::text FROM %s`

const ordinaryQuery = `
	SELECT relpersistence = 'p' AND ($2 OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary))
	FROM pg_class c WHERE oid = $1::text::regclass`

// inlineStorage keeps rows that fit in a page from being compressed or moved out of line.
const inlineStorage = "WITH (toast_tuple_target = 8160)"

// createTables takes storage options such as inlineStorage, or none.
func (s *server) createTables(ctx context.Context, tables []table, storage string) error {
	var statements []string
	for _, t := range tables {
		statements = append(statements, t.create(storage))
	}
	return execOn(ctx, s.url, statements...)
}

// digests also refuses a table that is cheaper to fill than the one asked for.
func (s *server) digests(ctx context.Context, tables []table) ([]digest, error) {
	digests := make([]digest, len(tables))
	return digests, s.inParallel(ctx, len(tables), func(ctx context.Context, conn *pgx.Conn, i int) (err error) {
		t := tables[i]
		var ordinary bool
		if err := conn.QueryRow(ctx, ordinaryQuery, t.name, t.keyless).Scan(&ordinary); err != nil {
			return fmt.Errorf("check %s: %w", t.name, err)
		}
		if !ordinary {
			return fmt.Errorf("%s is not a logged table, or lacks its primary key", t.name)
		}
		digests[i], err = t.digest(ctx, conn, t.name)
		return err
	})
}

// digest sums up the rows of from, which has t's columns.
func (t table) digest(ctx context.Context, conn *pgx.Conn, from string) (digest, error) {
	d := digest{Table: t.name}
	err := conn.QueryRow(ctx, fmt.Sprintf(digestQuery, t.columns, from)).Scan(&d.Rows, &d.Checksum)
	return d, err
}
