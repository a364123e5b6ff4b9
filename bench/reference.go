package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/jackc/pgx/v5"
)

// A reference is the right outcome for one input: the tables' digests, and
// their rows as binary COPY files, in key order and one per floor connection.
type reference struct {
	dir     string
	tables  []table
	parts   int
	digests []digest
}

// loadReference completes ref from the cache in its dir. If there is none, it runs source once to make it.
func loadReference(ctx context.Context, s *server, ref reference, source contender) (reference, error) {
	if err := os.MkdirAll(ref.dir, 0o755); err != nil {
		return ref, err
	}
	summary := filepath.Join(ref.dir, "digests.json")
	err := cached(summary, func(w io.Writer) error {
		progress("  making the reference with %s", source.name)
		_, digests, err := source.attempt(ctx, s, ref.tables)
		if err != nil {
			return err
		}
		if err := ref.export(ctx, s, digests); err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(digests)
	})
	if err != nil {
		return ref, fmt.Errorf("make the reference: %w", err)
	}
	err = reading(summary, func(file *os.File) error { return json.NewDecoder(file).Decode(&ref.digests) })
	return ref, err
}

// attempt returns the way to run a loader, which fails unless it leaves r's rows.
func (r reference) attempt(ctx context.Context, s *server) func(contender) (measurement, error) {
	return func(c contender) (measurement, error) {
		m, got, err := c.attempt(ctx, s, r.tables)
		if err == nil {
			err = r.compare(got)
		}
		return m, err
	}
}

func (r reference) compare(got []digest) error {
	if !slices.Equal(got, r.digests) {
		return fmt.Errorf("its rows differ from the reference: got %+v, want %+v", got, r.digests)
	}
	return nil
}

func (r reference) file(t table, part int) string {
	return filepath.Join(r.dir, fmt.Sprintf("%s.%d.copy", t.name, part))
}

func (r reference) export(ctx context.Context, s *server, digests []digest) error {
	return s.inParallel(ctx, r.parts, func(ctx context.Context, conn *pgx.Conn, part int) error {
		for i, t := range r.tables {
			rows := (digests[i].Rows + int64(r.parts) - 1) / int64(r.parts)
			statement := fmt.Sprintf("COPY (SELECT %s FROM %s ORDER BY %s OFFSET %d LIMIT %d) TO STDOUT (FORMAT binary)",
				t.columns, t.name, t.key, int64(part)*rows, rows)
			err := cached(r.file(t, part), func(file io.Writer) error { return copyOut(ctx, conn, file, statement) })
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// restore makes the one table of r as if it had long been there: in key order, set up, vacuumed and on disk.
func (r reference) restore(ctx context.Context, s *server, setup ...string) error {
	t := r.tables[0]
	err := connected(ctx, s.url, func(conn *pgx.Conn) error {
		err := execAll(ctx, conn, "BEGIN", t.create(""))
		for part := 0; part < r.parts && err == nil; part++ {
			err = sendFile(ctx, conn, r.file(t, part), "COPY "+t.name+" FROM STDIN (FORMAT binary, FREEZE)")
		}
		if err != nil {
			return err
		}
		return execAll(ctx, conn, slices.Concat(setup, []string{"COMMIT", "VACUUM ANALYZE " + t.name})...)
	})
	if err != nil {
		return err
	}
	return s.flush(ctx)
}

func sendFile(ctx context.Context, conn *pgx.Conn, path, statement string) error {
	return readingUnpacked(path, func(r io.Reader) error {
		_, err := conn.PgConn().CopyFrom(ctx, r, statement)
		return err
	})
}
