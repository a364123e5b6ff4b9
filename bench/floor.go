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

const (
	floorName       = "floor"
	clientFloorName = "floor-client"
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

// floor has the server read the files itself, which spares it the socket and
// leaves it every core. Where it cannot reach them, they are sent to it.
func floor(ctx context.Context, s *server, ref reference, storage string) contender {
	if !s.canRead(ctx, ref.file(ref.tables[0], 0)) {
		c := clientFloor(s, ref, storage)
		c.name, c.note = floorName, c.note+" (the server cannot read --dir, so this floor may be high)"
		return c
	}
	return copying(s, ref, storage, floorName, "read by the server", func(ctx context.Context, conn *pgx.Conn, t table, path string) error {
		return execAll(ctx, conn, "COPY "+t.name+" FROM "+literal(path)+" (FORMAT binary)")
	})
}

func clientFloor(s *server, ref reference, storage string) contender {
	return copying(s, ref, storage, clientFloorName, "sent by the client", func(ctx context.Context, conn *pgx.Conn, t table, path string) error {
		return reading(path, func(file *os.File) error {
			_, err := conn.PgConn().CopyFrom(ctx, file, "COPY "+t.name+" FROM STDIN (FORMAT binary)")
			return err
		})
	})
}

type copyFunc func(ctx context.Context, conn *pgx.Conn, t table, path string) error

func copying(s *server, ref reference, storage, name, how string, copyFile copyFunc) contender {
	c := contender{name: name, note: fmt.Sprintf("COPY from ready-made binary files on %d connections, %s", ref.parts, how)}
	for _, t := range ref.tables {
		for part := range ref.parts {
			c.reads = append(c.reads, ref.file(t, part))
		}
	}
	c.run = func(ctx context.Context) (measurement, error) {
		if err := s.createTables(ctx, ref.tables, storage); err != nil {
			return measurement{}, err
		}
		return timed(func() error {
			return s.inParallel(ctx, ref.parts, func(ctx context.Context, conn *pgx.Conn, part int) error {
				for i := range ref.tables {
					// Starting on different tables, the connections wait less for each other's locks.
					t := ref.tables[(part+i)%len(ref.tables)]
					if err := copyFile(ctx, conn, t, ref.file(t, part)); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
	return c
}
