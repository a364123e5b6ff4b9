// Package pgtest gives tests a real Postgres, on a machine that may have nothing but Go.
//
// A package that uses it declares:
//
//	func TestMain(m *testing.M) { pgtest.Main(m) }
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sys/unix"

	"github.com/windrow-batch/windrow/internal/embedded"
)

// sharedServer is this process's hold on the server that test packages share.
type sharedServer struct {
	postgres *embedded.Postgres
	admin    *pgxpool.Pool
	sweeper  *sweeper
}

var (
	// home is fixed before a test can change TMPDIR.
	home       = filepath.Join(os.TempDir(), fmt.Sprintf("windrow-pgtest-%d", os.Geteuid()))
	openShared = sync.OnceValues(open)
	opened     *sharedServer // nil unless a test has asked for a database
)

// Main runs a package's tests and exits. The shared server starts when a test first needs it,
// and goes, with its data, when the last package that uses it has ended.
func Main(m *testing.M) {
	embedded.Dispatch()
	code := m.Run()
	if opened != nil {
		opened.sweeper.stop()
		opened.admin.Close()
		if err := opened.postgres.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "pgtest:", err)
			code = 1
		}
	}
	os.Exit(code)
}

func open() (*sharedServer, error) {
	if err := claimHome(); err != nil {
		return nil, err
	}
	ctx := context.Background()
	postgres, err := embedded.OpenScratchPostgres(ctx, home, slog.Default())
	if err != nil {
		return nil, err
	}
	admin, err := pgxpool.New(ctx, postgres.URL)
	if err != nil {
		return nil, errors.Join(err, postgres.Close())
	}
	opened = &sharedServer{postgres: postgres, admin: admin, sweeper: startSweeper(admin)}
	return opened, nil
}

// claimHome refuses a home that another user has made: its name is no secret.
func claimHome() error {
	if err := os.MkdirAll(home, 0o711); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Lstat(home, &stat); err != nil {
		return fmt.Errorf("stat %s: %w", home, err)
	}
	if int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user; set TMPDIR to a folder of your own", home)
	}
	return nil
}

// URL returns the superuser's URL for a new, empty database, which is closed when the test ends and dropped soon after.
// The server is shared with other tests, and so are its roles. It runs with fsync off.
func URL(t testing.TB) string {
	t.Helper()
	server, err := openShared()
	check(t, err)
	name := namePrefix + strings.ToLower(rand.Text())
	// Not t.Context, which is cancelled before cleanups run.
	ctx := context.Background()
	_, err = server.admin.Exec(ctx, "CREATE DATABASE "+name+" TEMPLATE template0")
	check(t, err)
	t.Cleanup(func() { check(t, server.sweeper.discard(ctx, name)) })
	u, err := url.Parse(server.postgres.URL)
	check(t, err)
	u.Path = "/" + name
	return u.String()
}

// Pool returns a pool of up to 16 connections to a database from [URL]. It is closed when the test ends.
func Pool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(URL(t))
	check(t, err)
	config.MaxConns = 16 // the default depends on the machine
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
}
