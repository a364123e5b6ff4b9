package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
)

const (
	floorName        = "floor"
	clientFloorName  = "floor-client"
	floorConnections = 3
)

// A reference is the right outcome for one input: the tables' digests, and
// their rows as binary COPY files, in key order and one per floor connection.
type reference struct {
	dir     string
	tables  []table
	digests []digest
}

// loadReference reads the reference cached in dir. If there is none, it runs source once to make it.
func loadReference(ctx context.Context, s *server, dir string, tables []table, source contender) (reference, error) {
	ref := reference{dir: dir, tables: tables}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return ref, err
	}
	summary := filepath.Join(dir, "digests.json")
	err := cached(summary, func(w io.Writer) error {
		progress("  making the reference with %s", source.name)
		_, digests, err := source.attempt(ctx, s, tables)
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

func (r reference) file(t table, part int) string {
	return filepath.Join(r.dir, fmt.Sprintf("%s.%d.copy", t.name, part))
}

func (r reference) export(ctx context.Context, s *server, digests []digest) error {
	return s.inParallel(ctx, floorConnections, func(ctx context.Context, conn *pgx.Conn, part int) error {
		for i, t := range r.tables {
			rows := (digests[i].Rows + floorConnections - 1) / floorConnections
			statement := fmt.Sprintf("COPY (SELECT %s FROM %s ORDER BY %s OFFSET %d LIMIT %d) TO STDOUT (FORMAT binary)",
				t.columns, t.name, t.key, int64(part)*rows, rows)
			err := cached(r.file(t, part), func(file io.Writer) error {
				w := bufio.NewWriterSize(file, 1<<20)
				if _, err := conn.PgConn().CopyTo(ctx, w, statement); err != nil {
					return err
				}
				return w.Flush()
			})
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
		return execAll(ctx, conn, fmt.Sprintf("COPY %s FROM '%s' (FORMAT binary)", t.name, strings.ReplaceAll(path, "'", "''")))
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
	c := contender{name: name, note: fmt.Sprintf("COPY from ready-made binary files on %d connections, %s", floorConnections, how)}
	for _, t := range ref.tables {
		for part := range floorConnections {
			c.reads = append(c.reads, ref.file(t, part))
		}
	}
	c.run = func(ctx context.Context) (measurement, error) {
		if err := s.createTables(ctx, ref.tables, storage); err != nil {
			return measurement{}, err
		}
		return timed(func() error {
			return s.inParallel(ctx, floorConnections, func(ctx context.Context, conn *pgx.Conn, part int) error {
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
