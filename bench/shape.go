package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/dustin/go-humanize"
)

// A shape is a table, and the rows that a case moves.
type shape struct {
	table
	title  string
	rows   int64
	values string // a select list over n, from 1, and h, a hash of n that is not negative
	where  string // a condition on those, if not every n has a row
}

// orderAmount is the part of narrow's values that some cases vary.
const orderAmount = "round(h % 9999991 / 100.0, 2)"

var narrow = shape{
	table: table{
		name: "orders", key: "id", columns: "id, customer, amount, score, paid, due, placed, note",
		definition: "id bigint, customer integer, amount numeric(12,2), score double precision, paid boolean, due date, placed timestamptz, note text",
		keyless:    true,
	},
	title: "8 typed columns", rows: 5_000_000,
	values: `n, h % 1000000, ` + orderAmount + `, h % 1000000007 / 1000000007::float8, h % 3 = 0, date '2020-01-01' + (h % 2003)::int,
		timestamptz '2020-01-01 00:00+00' + h % 170000000000 * interval '1 ms', CASE WHEN h % 10 > 0 THEN left(md5(n::text), 8 + (h % 17)::int) END`,
}

var wide = repeating("profiles", "30 text columns", 500_000, 30, func(i int) (string, string) {
	// Some columns need quotes, but none holds a line end, which not every loader can split at.
	joint := []string{" ", " and ", ", ", " ", ` "or" `}[i%5]
	return "text", fmt.Sprintf("to_hex(h / %d) || '%s' || to_hex(h # %d)", 1<<i, joint, 7919<<i)
})

// repeating is a shape with an id and n more columns, whose types and values column gives.
func repeating(name, title string, rows int64, n int, column func(i int) (sqlType, value string)) shape {
	sh := shape{table: table{name: name, key: "id", columns: "id", definition: "id bigint", keyless: true}, title: title, rows: rows, values: "n"}
	for i := range n {
		sqlType, value := column(i)
		sh.columns += fmt.Sprintf(", c%d", i+1)
		sh.definition += fmt.Sprintf(", c%d %s", i+1, sqlType)
		sh.values += ", " + value
	}
	return sh
}

func (sh shape) sized(rows int64) shape {
	sh.rows = rows
	return sh
}

func (sh shape) scaled(scale float64) shape {
	return sh.sized(max(int64(float64(sh.rows)*scale), 1))
}

func (sh shape) describe() string { return humanize.Comma(sh.rows) + " rows of " + sh.title }

// query makes the rows, the same ones every time.
func (sh shape) query() string {
	return fmt.Sprintf(`SELECT * FROM (SELECT %s FROM (SELECT n, hashint8extended(n, 0) & x'7fffffffffffffff'::bigint AS h
		FROM (SELECT generate_series(1, %d::bigint) AS n) numbers OFFSET 0) seeds WHERE %s) made(%s)`, sh.values, sh.rows, cmp.Or(sh.where, "true"), sh.columns)
}

// reference is made in the server, from no file, so that it depends on no loader.
func (sh shape) reference(ctx context.Context, s *server, dir string) (reference, error) {
	const floorConnections = 2
	ref := reference{
		dir: filepath.Join(dir, "reference-"+fingerprint(sh.query(), sh.definition, digestQuery)), tables: []table{sh.table}, parts: floorConnections,
	}
	return loadReference(ctx, s, ref, contender{name: "INSERT", run: func(ctx context.Context) (measurement, error) {
		if err := s.createTables(ctx, ref.tables, ""); err != nil {
			return measurement{}, err
		}
		return measurement{}, execOn(ctx, s.url, "INSERT INTO "+sh.name+" "+sh.query())
	}})
}
