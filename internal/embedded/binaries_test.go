package embedded

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// fakeInstallation makes a folder of programs that can only tell their version.
func fakeInstallation(t *testing.T, version string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	for _, name := range []string{"postgres", "initdb"} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho 'postgres (PostgreSQL) "+version+"'\n"), 0o755))
	}
	return dir
}

// mirror returns the URL of a server that answers every request with the same made-up file.
func mirror(t *testing.T, requested chan<- string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requested <- r.URL.Path
		_, _ = fmt.Fprint(w, "not the pinned release")
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// Not parallel: a script cannot be run while another test's new child still has it open for writing.
func TestInstalledVersionIsChosenToFitTheData(t *testing.T) {
	old, first, second := fakeInstallation(t, "12.4"), fakeInstallation(t, "17beta1"), fakeInstallation(t, "16.2 (Homebrew)")
	linked := t.TempDir()
	check(t, os.Symlink(filepath.Join(first, "postgres"), filepath.Join(linked, "postgres")))
	f := finder{dirs: []string{t.TempDir(), old, linked, second}, cache: t.TempDir(), mirror: mirror(t, make(chan string, 3)), log: quiet}
	for stored, want := range map[string]string{"": first, "16\n": second, "12\n": old} {
		data := t.TempDir()
		if stored != "" {
			check(t, os.WriteFile(filepath.Join(data, "PG_VERSION"), []byte(stored), 0o600))
		}
		if got, err := f.binariesFor(t.Context(), data); err != nil || got != want {
			t.Errorf("data of version %q got %s, %v; want %s", stored, got, err, want)
		}
	}
}

func TestDownloadIsAnnouncedAndChecked(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	requested := make(chan string, 1)
	f := finder{cache: t.TempDir(), mirror: mirror(t, requested), log: slog.New(slog.NewTextHandler(&log, nil))}
	_, err := f.binariesFor(t.Context(), t.TempDir())
	wantError(t, err, "SHA-256 mismatch", "install Postgres")
	if path := <-requested; !strings.HasPrefix(path, "/"+string(pinnedReleases[downloadMajor])+"/postgresql-") {
		t.Errorf("the mirror was asked for %s", path)
	}
	if !strings.Contains(log.String(), "downloading") {
		t.Errorf("the log says %q", &log)
	}
}
