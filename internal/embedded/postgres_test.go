package embedded

import (
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error = %v, want one that mentions %q", err, part)
		}
	}
}

func TestServerIsPrivateAndDurable(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	check(t, os.Chmod(home, 0o700))
	if isRoot() && folder(home).seenByAccount() == home {
		t.Skip("here the server's account cannot reach a folder that only root can enter")
	}
	p := mustOpen(t, home)
	for setting, want := range map[string]string{
		"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "server_encoding": "UTF8", "max_connections": "200",
		"fsync": "on", "full_page_writes": "on", "synchronous_commit": "on",
	} {
		if got := query(t, p.URL, "SHOW "+setting); got != want {
			t.Errorf("%s = %q, want %q", setting, got, want)
		}
	}
	if got := query(t, p.URL, "SELECT string_agg(DISTINCT auth_method, ',') FROM pg_hba_file_rules"); got != "scram-sha-256" {
		t.Errorf("the ways to log in are %s", got)
	}

	wrong, err := url.Parse(p.URL)
	check(t, err)
	wrong.User = url.UserPassword(superuser, "postgres")
	_, err = tryQuery(t.Context(), wrong.String(), startTime)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != "28P01" {
		t.Errorf("a wrong password gave %v", err)
	}

	for path, want := range map[string]fs.FileMode{home: 0o700, p.folder.path(passwordFile): 0o600, p.folder.path(logFile): 0o600} {
		info, err := os.Stat(path)
		check(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v, want %v", path, info.Mode().Perm(), want)
		}
	}
}

func TestTroubleNeverCostsTheData(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	p := mustOpen(t, home)
	query(t, p.URL, storeRow)
	check(t, p.Close())

	for _, trouble := range []struct{ file, content, message string }{
		{filepath.Join(dataDir, "PG_VERSION"), "99\n", "needs Postgres 99"},
		{filepath.Join(dataDir, "postgresql.auto.conf"), "shared_buffers = plenty\n", `"plenty"`},
		{passwordFile, "wrong", "password authentication failed"},
	} {
		path := p.folder.path(trouble.file)
		original, err := os.ReadFile(path)
		check(t, err)
		check(t, os.WriteFile(path, []byte(trouble.content), 0o600))
		_, err = OpenPostgres(t.Context(), home, quiet)
		wantError(t, err, trouble.message)
		check(t, os.WriteFile(path, original, 0o600))
	}

	// Someone else has taken the port meanwhile.
	port, err := p.folder.readNumber(portFile)
	check(t, err)
	var squatter net.Listener
	eventually(t, "the port is free", func() bool {
		squatter, err = net.Listen("tcp", loopbackAddress(port))
		return err == nil
	})
	wantRow(t, mustOpen(t, home).URL)
	check(t, squatter.Close())
}

func TestScratchDataGoesWithItsLastUser(t *testing.T) {
	t.Parallel()
	p, err := OpenScratchPostgres(t.Context(), t.TempDir(), quiet)
	check(t, err)
	query(t, p.URL, storeRow)
	check(t, p.Close())
	if _, err := os.Stat(p.folder.path(dataDir)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the data is still there: %v", err)
	}
}

func TestUnusableHomeIsRefused(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, nil, 0o600))
	_, err := OpenPostgres(t.Context(), file, quiet)
	wantError(t, err, "not a directory", "WINDROW_HOME")

	if isRoot() {
		home := t.TempDir()
		f, err := makeFolder(home)
		check(t, err)
		check(t, os.Chown(string(f), 65534, 65534))
		_, err = OpenPostgres(t.Context(), home, quiet)
		wantError(t, err, "another user", "WINDROW_HOME")
	}
}

func TestRelativeHomeBecomesAbsolute(t *testing.T) {
	t.Setenv("WINDROW_HOME", "here")
	dir, err := os.Getwd()
	check(t, err)
	if got, err := Home(); err != nil || got != filepath.Join(dir, "here") {
		t.Errorf("Home = %s, %v", got, err)
	}
}
