package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"
)

// A shape is a table, and the rows that the load and export suites move.
type shape struct {
	table
	title  string
	rows   int64
	values string // a select list over n, from 1, and h, a hash of n that is not negative
}

var narrow = shape{
	table: table{
		name: "orders", key: "id", columns: "id, customer, amount, score, paid, due, placed, note",
		definition: "id bigint, customer integer, amount numeric(12,2), score double precision, paid boolean, due date, placed timestamptz, note text",
		keyless:    true,
	},
	title: "8 typed columns", rows: 5_000_000,
	values: `n, h % 1000000, round(h % 9999991 / 100.0, 2), h % 1000000007 / 1000000007::float8, h % 3 = 0, date '2020-01-01' + (h % 2003)::int,
		timestamptz '2020-01-01 00:00+00' + h % 170000000000 * interval '1 ms', CASE WHEN h % 10 > 0 THEN left(md5(n::text), 8 + (h % 17)::int) END`,
}

var wide = func() shape {
	const texts = 30
	columns, definition, values := []string{"id"}, []string{"id bigint"}, []string{"n"}
	for i := range texts {
		// Some columns need quotes, but none holds a line end, which not every loader can split at.
		joint := []string{" ", " and ", ", ", " ", ` "or" `}[i%5]
		name := fmt.Sprintf("text%d", i+1)
		columns, definition = append(columns, name), append(definition, name+" text")
		values = append(values, fmt.Sprintf("to_hex(h / %d) || '%s' || to_hex(h # %d)", 1<<i, joint, 7919<<i))
	}
	return shape{
		table: table{name: "profiles", key: "id", columns: strings.Join(columns, ", "), definition: strings.Join(definition, ", "), keyless: true},
		title: fmt.Sprintf("%d text columns", texts), rows: 500_000, values: strings.Join(values, ", "),
	}
}()

func (sh shape) scaled(scale float64) shape {
	sh.rows = max(int64(float64(sh.rows)*scale), 1)
	return sh
}

func (sh shape) describe(format string) string {
	return fmt.Sprintf("%s rows of %s, as %s", humanize.Comma(sh.rows), sh.title, strings.ToUpper(format))
}

// query makes the rows, the same ones every time.
func (sh shape) query() string {
	return fmt.Sprintf(`SELECT * FROM (SELECT %s FROM (SELECT n, hashint8extended(n, 0) & x'7fffffffffffffff'::bigint AS h
		FROM (SELECT generate_series(1, %d::bigint) AS n) numbers OFFSET 0) seeds) made(%s)`, sh.values, sh.rows, sh.columns)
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

// The formats, by their extensions.
const (
	csvFormat  = "csv"
	jsonFormat = "jsonl"
)

// wholeLines has COPY move each line as one value, with a quote and a delimiter that JSON cannot hold.
const wholeLines = `(FORMAT csv, QUOTE e'\x01', DELIMITER e'\x02')`

// file returns the path of the rows in a format, writing them first if need be.
func (sh shape) file(ctx context.Context, s *server, dir, format string) (string, error) {
	statement := "COPY (" + sh.query() + ") TO STDOUT (FORMAT csv, HEADER)"
	if format == jsonFormat {
		statement = "COPY (SELECT row_to_json(r) FROM (" + sh.query() + ") r) TO STDOUT " + wholeLines
	}
	path := filepath.Join(dir, sh.name+"-"+fingerprint(statement)+"."+format)
	return path, cached(path, func(file io.Writer) error {
		return connected(ctx, s.url, func(conn *pgx.Conn) error {
			return copyOut(ctx, conn, file, "SET TimeZone = UTC; SET DateStyle = ISO; "+statement)
		})
	})
}

func copyOut(ctx context.Context, conn *pgx.Conn, file io.Writer, statement string) error {
	w := bufio.NewWriterSize(file, 1<<20)
	if _, err := conn.PgConn().CopyTo(ctx, w, statement); err != nil {
		return err
	}
	return w.Flush()
}
