package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// exportSuite times exports of a table that has a primary key, and is vacuumed and cached.
var exportSuite = suite{[]string{windrowName, distributedName, psqlName}, []string{windrowName, psqlName}, func(ctx context.Context, s *server, opts options) error {
	opts.only = installed(opts.only)
	sh := narrow.scaled(opts.scale)
	ref, err := sh.reference(ctx, s, opts.dir)
	if err != nil {
		return err
	}
	if _, err := ref.attempt(ctx, s)(clientFloor(s, ref, "")); err != nil {
		return err
	}
	// Two connections filled it, and CLUSTER leaves it as one would have.
	err = execOn(ctx, s.url, fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (%s)", sh.name, sh.key),
		fmt.Sprintf("CLUSTER %[1]s USING %[1]s_pkey", sh.name), "VACUUM ANALYZE "+sh.name)
	for _, format := range []string{csvFormat, jsonFormat} {
		if err == nil {
			err = measureExport(ctx, s, opts, sh, ref, format)
		}
	}
	return err
}}

func measureExport(ctx context.Context, s *server, opts options, sh shape, ref reference, format string) error {
	title := "Export " + sh.describe(format)
	progress("%s", title)
	folder := filepath.Join(opts.dir, s.database)
	path := filepath.Join(folder, sh.name+"."+format)
	source, options := sh.name, "(FORMAT csv, HEADER)"
	if format == jsonFormat {
		source, options = fmt.Sprintf("(SELECT row_to_json(%[1]s) FROM %[1]s)", sh.name), wholeLines
	}
	byPsql := contender{name: psqlName, note: `\copy ` + source + " to a file, which it does not sync", run: func(ctx context.Context) (measurement, error) {
		return runPsql(ctx, s, `\copy `+source+" TO "+literal(path)+" "+options)
	}}
	args := []string{"export", "--table", sh.name, "--out", path, "--json"}
	contenders := chosen(opts.only, windrow(s, opts, args), distributed(s, opts, args), byPsql)
	results, err := race(contenders, opts.rounds, func(c contender) (m measurement, err error) {
		if err := errors.Join(os.Mkdir(folder, 0o755), execOn(ctx, s.url, "CHECKPOINT")); err != nil {
			return m, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
		syscall.Sync()
		if m, err = c.run(ctx); err != nil {
			return m, err
		}
		return m, checkExport(ctx, s, ref, path)
	})
	if err != nil {
		return err
	}
	return printResults(title, ref.digests, results)
}

// checkExport has the server read a file back, and fails unless it holds the reference's rows.
func checkExport(ctx context.Context, s *server, ref reference, path string) error {
	t := ref.tables[0]
	rows, layout, options := "lines", "LIKE "+t.name, "(FORMAT csv, HEADER match)"
	if isJSONLines(path) {
		rows, layout, options = "(SELECT r.* FROM lines, json_populate_record(NULL::"+t.name+", line) r) parsed", "line json", wholeLines
	}
	return connected(ctx, s.url, func(conn *pgx.Conn) error {
		if err := execAll(ctx, conn, "CREATE TEMPORARY TABLE lines ("+layout+")"); err != nil {
			return err
		}
		err := reading(path, func(file *os.File) error {
			_, err := conn.PgConn().CopyFrom(ctx, file, "COPY lines FROM STDIN "+options)
			return err
		})
		if err != nil {
			return err
		}
		got, err := t.digest(ctx, conn, rows)
		if err != nil {
			return err
		}
		return errors.Join(ref.compare([]digest{got}), execAll(ctx, conn, "DROP TABLE lines"))
	})
}
