package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
)

// exportSuite times large exports.
var exportSuite = suite{"export", []benchCase{
	single("export-csv", exporting{narrow, csv}.run),
	single("export-jsonl", exporting{narrow, jsonLines}.run),
}}

// An exporting is the work of writing to a file a table that has a primary key, and is vacuumed and cached.
type exporting struct {
	shape
	format format
}

func (e exporting) run(ctx context.Context, s *server, opts options) (outcome, error) {
	return e.race(ctx, s, opts, usualWays(s, opts))
}

func (e exporting) race(ctx context.Context, s *server, opts options, ours ways) (outcome, error) {
	sh := e.scaled(opts.scale)
	title := "Export to " + e.format.describe(sh)
	progress("%s", title)
	ref, err := sh.reference(ctx, s, opts.dir)
	if err != nil {
		return outcome{}, err
	}
	if err := s.reset(ctx); err != nil {
		return outcome{}, err
	}
	if err := ref.restore(ctx, s, sh.addKey()); err != nil {
		return outcome{}, err
	}
	folder := filepath.Join(opts.dir, fmt.Sprint("export-", os.Getpid()))
	path := filepath.Join(folder, sh.name+e.format.extension)
	contenders := append(ours(path, []string{"export", "--table", sh.name, "--out", path}), exportFloor(s, ref), psqlExporter(s, sh.table, path, e.format))
	return race(title, opts.choose(contenders...), opts.rounds, func(c contender) (m measurement, err error) {
		if err := errors.Join(os.Mkdir(folder, 0o755), s.flush(ctx)); err != nil {
			return m, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
		if m, err = c.run(ctx); err != nil || c.name == floorName {
			return m, err
		}
		return m, checkExport(ctx, s, ref, path, e.format)
	})
}

// exportFloor writes no file, so it checks for itself that it was sent every row.
func exportFloor(s *server, ref reference) contender {
	t, rows := ref.tables[0], ref.digests[0].Rows
	return contender{
		name: floorName,
		note: fmt.Sprintf("binary COPY on %d connections, each of its share of the pages, to a client that keeps nothing", ref.parts),
		run: func(ctx context.Context) (measurement, error) {
			var sent atomic.Int64
			m, err := timed(func() error {
				return s.inParallel(ctx, ref.parts, func(ctx context.Context, conn *pgx.Conn, part int) error {
					var share int64
					if err := conn.QueryRow(ctx, "SELECT pg_relation_size($1::text) / 8192 / $2 + 1", t.name, ref.parts).Scan(&share); err != nil {
						return err
					}
					tag, err := conn.PgConn().CopyTo(ctx, io.Discard, fmt.Sprintf("SET max_parallel_workers_per_gather = 0; SET enable_seqscan = off; "+
						"COPY (SELECT * FROM %s WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)') TO STDOUT (FORMAT binary)", t.name, share*int64(part), share*int64(part+1)))
					sent.Add(tag.RowsAffected())
					return err
				})
			})
			if err == nil && sent.Load() != rows {
				err = fmt.Errorf("it was sent %d rows, not %d", sent.Load(), rows)
			}
			return m, err
		},
	}
}

// checkExport fails unless a file holds the reference's rows. Reading one back takes
// longer than writing it, so the hashes of those that passed are kept with the reference.
func checkExport(ctx context.Context, s *server, ref reference, path string, f format) error {
	hash := sha256.New()
	if err := copyFile(hash, path); err != nil {
		return err
	}
	return cached(filepath.Join(ref.dir, fmt.Sprintf("passed-%x%s", hash.Sum(nil), f.extension)), func(io.Writer) error {
		return connected(ctx, s.url, func(conn *pgx.Conn) error { return readBack(ctx, conn, ref, path, f) })
	})
}

func readBack(ctx context.Context, conn *pgx.Conn, ref reference, path string, f format) error {
	t := ref.tables[0]
	rows, layout, options := "lines", "LIKE "+t.name, "(FORMAT csv, HEADER match)"
	if f.isJSON() {
		rows, layout, options = "(SELECT r.* FROM lines, json_populate_record(NULL::"+t.name+", line) r) parsed", "line json", wholeLines
	}
	if err := execAll(ctx, conn, "CREATE TEMPORARY TABLE lines ("+layout+")"); err != nil {
		return err
	}
	if err := sendFile(ctx, conn, path, "COPY lines FROM STDIN "+options); err != nil {
		return err
	}
	got, err := t.digest(ctx, conn, rows)
	if err != nil {
		return err
	}
	return errors.Join(ref.compare([]digest{got}), execAll(ctx, conn, "DROP TABLE lines"))
}
