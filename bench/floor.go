package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

const (
	floorName       = "floor"
	clientFloorName = "floor-client"
)

// A recipe is the SQL around a COPY, for work that is more than filling a table. The zero one has none.
type recipe struct {
	note    string
	first   string   // runs once, before all else
	staging string   // the columns of the temporary table staged, which then takes the COPY
	then    []string // follow the COPY, on its connection
}

// around returns what comes before a connection's COPY, and the table that it goes to.
func (r recipe) around(table string) (before []string, into string) {
	if r.staging == "" {
		return nil, table
	}
	return []string{"SET temp_buffers = '256MB'", "CREATE TEMPORARY TABLE staged (" + r.staging + ") " + inlineStorage}, "staged"
}

// floor has the server read the files itself, which spares it the socket and
// leaves it every core. Where it cannot reach them, they are sent to it.
// The tables must exist.
func floor(ctx context.Context, s *server, ref reference, how recipe) contender {
	if !s.canRead(ctx, ref.file(ref.tables[0], 0)) {
		c := clientFloor(s, ref, how)
		c.name, c.extra, c.note = floorName, false, c.note+" (the server cannot read --dir, so this floor may be high)"
		return c
	}
	return copying(s, ref, how, floorName, "read by the server", func(ctx context.Context, conn *pgx.Conn, table, path string) error {
		return execAll(ctx, conn, "COPY "+table+" FROM "+literal(path)+" (FORMAT binary)")
	})
}

func clientFloor(s *server, ref reference, how recipe) contender {
	return copying(s, ref, how, clientFloorName, "sent by the client", func(ctx context.Context, conn *pgx.Conn, table, path string) error {
		return sendFile(ctx, conn, path, "COPY "+table+" FROM STDIN (FORMAT binary)")
	}).onRequest()
}

type copyFunc func(ctx context.Context, conn *pgx.Conn, table, path string) error

func copying(s *server, ref reference, how recipe, name, way string, load copyFunc) contender {
	c := contender{name: name, note: fmt.Sprintf("COPY from ready-made binary files on %d connections, %s%s", ref.parts, way, how.note)}
	for _, t := range ref.tables {
		for part := range ref.parts {
			c.reads = append(c.reads, ref.file(t, part))
		}
	}
	share := func(ctx context.Context, conn *pgx.Conn, part int) error {
		for i := range ref.tables {
			// Starting on different tables, the connections wait less for each other's locks.
			t := ref.tables[(part+i)%len(ref.tables)]
			before, into := how.around(t.name)
			if err := execAll(ctx, conn, before...); err != nil {
				return err
			}
			if err := load(ctx, conn, into, ref.file(t, part)); err != nil {
				return err
			}
		}
		return execAll(ctx, conn, how.then...)
	}
	c.run = func(ctx context.Context) (measurement, error) {
		return timed(func() error {
			if how.first != "" {
				if err := execOn(ctx, s.url, how.first); err != nil {
					return err
				}
			}
			return s.inParallel(ctx, ref.parts, share)
		})
	}
	return c
}
