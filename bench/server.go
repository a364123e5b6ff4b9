package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/windrow-batch/windrow/internal/embedded"
)

// A server is the Postgres that all contenders share, with one database that is ours to drop.
type server struct {
	adminURL string
	database string
	url      string // of that database
	origin   string // for the report
	inUse    bool   // resident workers are connected, so the database and Windrow's state must stay
}

// withServer calls use with the server that the options ask for, and leaves nothing of ours behind.
func withServer(ctx context.Context, opts options, use func(*server) error) (err error) {
	if opts.databaseURL != "" {
		return withDatabase(ctx, &server{adminURL: opts.databaseURL, origin: "given by --database-url"}, use)
	}
	home, err := os.MkdirTemp(opts.dir, "server-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(home)) }()
	cluster, err := embedded.NewCluster(ctx, home, slog.Default())
	if err != nil {
		return err
	}
	s := &server{origin: "the private Postgres's settings"}
	if s.adminURL, err = cluster.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	if !opts.tuned {
		s.origin = "stock settings"
		if err := connected(ctx, s.adminURL, func(conn *pgx.Conn) error { return undoTuning(ctx, conn) }); err != nil {
			return err
		}
		if err := cluster.Stop(); err != nil {
			return err
		}
		if _, err := cluster.Start(ctx); err != nil {
			return err
		}
	}
	return withDatabase(ctx, s, use)
}

// undoTuning overrides the configuration file with Postgres's built-in values, from the next start on.
func undoTuning(ctx context.Context, conn *pgx.Conn) error {
	statements, err := queryStrings(ctx, conn, `
		SELECT format('ALTER SYSTEM SET %I = %L', name, boot_val) FROM pg_settings
		WHERE source = 'configuration file' AND category NOT LIKE '%Locale%'`)
	if err != nil {
		return err
	}
	return execAll(ctx, conn, statements...)
}

func withDatabase(ctx context.Context, s *server, use func(*server) error) error {
	address, err := url.Parse(s.adminURL)
	if err != nil || !strings.HasPrefix(address.Scheme, "postgres") || address.Query().Has("dbname") {
		return errors.New("--database-url must look like postgres://USER@HOST:PORT/DATABASE")
	}
	s.database = "windrow_bench_" + strings.ToLower(rand.Text())
	address.Path = "/" + s.database
	s.url = address.String()
	// Trying at once shows a missing privilege before any input is generated.
	if err = s.reset(ctx); err == nil {
		err = use(s)
	}
	return errors.Join(err, execOn(context.WithoutCancel(ctx), s.adminURL, s.dropStatement()))
}

func (s *server) dropStatement() string {
	return "DROP DATABASE IF EXISTS " + s.database + " WITH (FORCE)"
}

// reset gives the next contender an empty database.
func (s *server) reset(ctx context.Context) error {
	statements := []string{s.dropStatement(), "CREATE DATABASE " + s.database + " TEMPLATE template0 ENCODING 'UTF8'"}
	if s.inUse {
		statements = []string{"DROP SCHEMA public CASCADE", "CREATE SCHEMA public"}
	}
	if err := execOn(ctx, s.adminURL, statements...); err != nil {
		return fmt.Errorf("make an empty database: %w", err)
	}
	return s.flush(ctx)
}

// flush leaves the next contender no earlier writes to wait for.
func (s *server) flush(ctx context.Context) error {
	defer syscall.Sync()
	return execOn(ctx, s.adminURL, "CHECKPOINT")
}

// canRead reports whether the server itself can open a file of ours.
func (s *server) canRead(ctx context.Context, path string) bool {
	return connected(ctx, s.url, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SELECT pg_read_binary_file($1, 0, 1)", path)
		return err
	}) == nil
}

// describe returns the server's version, and the settings that bear on loading.
func (s *server) describe(ctx context.Context) (version string, settings []string, err error) {
	err = connected(ctx, s.url, func(conn *pgx.Conn) error {
		version = conn.PgConn().ParameterStatus("server_version")
		settings, err = queryStrings(ctx, conn, `
			SELECT name || '=' || current_setting(name) FROM unnest(ARRAY[
				'shared_buffers', 'wal_buffers', 'max_wal_size', 'checkpoint_timeout', 'wal_level', 'wal_compression',
				'fsync', 'synchronous_commit', 'full_page_writes', 'data_checksums', 'default_toast_compression']) AS name`)
		return err
	})
	return version, settings, err
}

// inParallel calls work on n connections at once, numbered from zero.
func (s *server) inParallel(ctx context.Context, n int, work func(ctx context.Context, conn *pgx.Conn, part int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for part := range n {
		group.Go(func() error {
			return connected(ctx, s.url, func(conn *pgx.Conn) error { return work(ctx, conn, part) })
		})
	}
	return group.Wait()
}

// execTogether runs each statement on a connection of its own.
func (s *server) execTogether(ctx context.Context, statements ...string) error {
	return s.inParallel(ctx, len(statements), func(ctx context.Context, conn *pgx.Conn, i int) error { return execAll(ctx, conn, statements[i]) })
}

func connected(ctx context.Context, url string, use func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(use(conn), conn.Close(ctx))
}

func execOn(ctx context.Context, url string, statements ...string) error {
	return connected(ctx, url, func(conn *pgx.Conn) error { return execAll(ctx, conn, statements...) })
}

func execAll(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func queryStrings(ctx context.Context, conn *pgx.Conn, query string) ([]string, error) {
	rows, _ := conn.Query(ctx, query) // CollectRows returns the error
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
