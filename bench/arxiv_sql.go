package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/jackc/pgx/v5"
)

const (
	sqlOnlyName    = "sql-only"
	sqlConnections = 2
)

// stageLines is what psql's \copy sends. As CSV with a quote and a delimiter
// that JSON cannot hold, each line arrives whole, backslashes included.
const stageLines = `COPY %s FROM STDIN (FORMAT csv, FREEZE, QUOTE e'\x01', DELIMITER e'\x02')`

// parseStaged fills both tables, parsing each line once. A table filled by the
// transaction that created it is in file order, so the byte offsets are a running
// sum and need no sort. OFFSET 0 keeps the planner from parsing once per field.
const parseStaged = `
	WITH parsed AS (
		SELECT %[2]d + coalesce(sum(coalesce(octet_length(line), 0) + 1) OVER earlier, 0) AS id, line, line::jsonb AS j
		FROM %[1]s WINDOW earlier AS (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) OFFSET 0
	), kept AS (
		SELECT id, line, j->>'id' AS arxiv_id, j->>'doi' AS doi, j->>'journal-ref' AS journal_ref,
		       j->>'categories' AS categories, j->>'title' AS title, j->>'authors' AS authors, j->>'abstract' AS abstract
		FROM parsed WHERE j->>'doi' <> ''
	), raw AS (
		INSERT INTO raw_arxiv_entry SELECT id, doi, line FROM kept
	)
	INSERT INTO arxiv_article_entry SELECT id, arxiv_id, doi, journal_ref, categories, title, authors, abstract FROM kept`

// sqlOnly does the job with Postgres alone, each connection taking its share of the file.
func sqlOnly(s *server, in input, storage string) contender {
	load := func(ctx context.Context, conn *pgx.Conn, part int) error {
		return reading(in.path, func(file *os.File) error {
			from, fromErr := lineStartAfter(file, in.size*int64(part)/sqlConnections)
			to, toErr := lineStartAfter(file, in.size*int64(part+1)/sqlConnections)
			if err := errors.Join(fromErr, toErr); err != nil {
				return err
			}
			return stageAndParse(ctx, conn, fmt.Sprintf("staged_%d", part), io.NewSectionReader(file, from, to-from), from)
		})
	}
	return contender{
		name:  sqlOnlyName,
		note:  fmt.Sprintf(`\copy to unlogged, uncompressed staging, then one INSERT … SELECT with jsonb, on %d connections`, sqlConnections),
		reads: []string{in.path},
		run: func(ctx context.Context) (measurement, error) {
			if err := s.createTables(ctx, arxivTables, storage); err != nil {
				return measurement{}, err
			}
			return timed(func() error { return s.inParallel(ctx, sqlConnections, load) })
		},
	}
}

func stageAndParse(ctx context.Context, conn *pgx.Conn, staging string, lines io.Reader, offset int64) error {
	err := execAll(ctx, conn, "SET jit = off", "SET work_mem = '256MB'", "SET synchronize_seqscans = off",
		"BEGIN", "CREATE UNLOGGED TABLE "+staging+" (line text) "+inlineStorage)
	if err != nil {
		return err
	}
	if _, err := conn.PgConn().CopyFrom(ctx, lines, fmt.Sprintf(stageLines, staging)); err != nil {
		return err
	}
	return execAll(ctx, conn, fmt.Sprintf(parseStaged, staging, offset), "COMMIT")
}

// lineStartAfter returns the start of the first line at or after offset, or else the end of the file.
func lineStartAfter(file *os.File, offset int64) (int64, error) {
	if offset == 0 {
		return 0, nil
	}
	if _, err := file.Seek(offset-1, io.SeekStart); err != nil {
		return 0, err
	}
	rest, err := bufio.NewReader(file).ReadBytes('\n')
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return offset - 1 + int64(len(rest)), err
}
