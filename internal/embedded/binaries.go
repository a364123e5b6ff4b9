package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

const (
	oldestMajor = 15
	// anyMajor asks for whichever supported version is at hand.
	anyMajor = 0
	// downloadMajor is what a machine without Postgres gets.
	downloadMajor = 18
)

var pinnedReleases = map[int]embeddedpostgres.PostgresVersion{
	15: embeddedpostgres.V15, 16: embeddedpostgres.V16, 17: embeddedpostgres.V17, 18: embeddedpostgres.V18,
}

// packageLayouts are the places where packages put the server without adding it to PATH.
var packageLayouts = []string{
	"/usr/lib/postgresql/*/bin",         // Debian, Ubuntu
	"/usr/pgsql-*/bin",                  // Red Hat and its kin
	"/usr/libexec/postgresql*",          // Alpine
	"/opt/homebrew/opt/postgresql*/bin", // Homebrew on Apple silicon
	"/usr/local/opt/postgresql*/bin",    // Homebrew on Intel
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
}

// A finder finds Postgres's programs, or else downloads them.
type finder struct {
	dirs    []string            // where they may be installed, best first
	cache   string              // where downloads are kept; empty for the library's folder in the user's cache
	mirror  string              // where downloads come from; empty for the library's source
	account *syscall.Credential // who has to be able to run them
	log     *slog.Logger
}

func newFinder(account *syscall.Credential, log *slog.Logger) finder {
	f := finder{mirror: os.Getenv("WINDROW_POSTGRES_MIRROR"), account: account, log: log}
	f.dirs = slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	for _, layout := range packageLayouts {
		dirs, _ := filepath.Glob(layout) // the patterns are well formed
		slices.Reverse(dirs)             // newest first
		f.dirs = append(f.dirs, dirs...)
	}
	if account != nil {
		f.cache = rootCacheDir
	}
	return f
}

// binariesFor returns the folder of the programs that can run the data in dir, or create it.
func (f finder) binariesFor(ctx context.Context, dir string) (string, error) {
	stored, err := os.ReadFile(filepath.Join(dir, "PG_VERSION"))
	if errors.Is(err, fs.ErrNotExist) {
		bin, err := f.find(ctx, anyMajor)
		if err != nil {
			return "", fmt.Errorf("%w; install Postgres %d or later, or set DATABASE_URL", err, oldestMajor)
		}
		return bin, nil
	}
	if err != nil {
		return "", err
	}
	major, err := strconv.Atoi(strings.TrimSpace(string(stored)))
	if err != nil {
		return "", fmt.Errorf("read the version of the data in %s: %w", dir, err)
	}
	bin, err := f.find(ctx, major)
	if err != nil {
		return "", fmt.Errorf("the data in %s needs Postgres %d: %w; install that version, or set WINDROW_HOME to another folder", dir, major, err)
	}
	return bin, nil
}

func (f finder) find(ctx context.Context, want int) (string, error) {
	var broken error
	for _, dir := range f.dirs {
		bin, major, err := f.inspect(ctx, dir)
		if err == nil && (major == want || want == anyMajor && major >= oldestMajor) {
			return bin, nil
		}
		if errors.Is(err, errDoesNotRun) {
			broken = err
		}
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if want == anyMajor {
		want = downloadMajor
	}
	bin, err := f.download(ctx, want)
	if err != nil {
		return "", errors.Join(broken, err)
	}
	return bin, nil
}

var (
	versionLine   = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)
	errDoesNotRun = errors.New("does not run here")
)

// inspect runs the server in dir to learn its major version. It returns the folder behind any symbolic link.
func (f finder) inspect(ctx context.Context, dir string) (bin string, major int, err error) {
	server, err := filepath.EvalSymlinks(filepath.Join(dir, "postgres"))
	if err != nil {
		return "", 0, err
	}
	bin = filepath.Dir(server)
	if _, err := os.Stat(filepath.Join(bin, "initdb")); err != nil {
		return "", 0, err
	}
	cmd := exec.CommandContext(ctx, server, "--version")
	cmd.Dir, cmd.Env = "/", serverEnvironment()
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: f.account}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", 0, fmt.Errorf("%s %w: %w, with output %q", server, errDoesNotRun, err, output)
	}
	match := versionLine.FindSubmatch(output)
	if match == nil {
		return "", 0, fmt.Errorf("%s gives its version as %q", server, output)
	}
	major, err = strconv.Atoi(string(match[1]))
	return bin, major, err
}

// download returns a release from the cache, fetching it first if need be. The library checks it against a pinned SHA-256.
func (f finder) download(ctx context.Context, major int) (string, error) {
	release, ok := pinnedReleases[major]
	if !ok {
		return "", errors.New("it is not installed, and there is no download of it")
	}
	if f.account != nil {
		if err := makeDirs(f.cache, 0o755); err != nil {
			return "", err
		}
	}
	request := embeddedpostgres.BinaryRequest{Version: release, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH}
	provider := embeddedpostgres.DownloadProvider{
		CacheDir: f.cache, BaseURL: f.mirror, Client: &http.Client{Timeout: 10 * time.Minute}, Offline: true,
	}
	installed, err := provider.Acquire(ctx, request)
	if err != nil {
		f.log.Info("found no suitable Postgres installed; downloading one, once", "version", release)
		provider.Offline = false
		if installed, err = provider.Acquire(ctx, request); err != nil {
			return "", fmt.Errorf("download Postgres %s: %w", release, err)
		}
	}
	if err := installed.Release(); err != nil {
		return "", err
	}
	if f.account != nil {
		if err := openToAll(filepath.Dir(installed.Dir)); err != nil {
			return "", err
		}
	}
	bin, _, err := f.inspect(ctx, filepath.Join(installed.Dir, "bin"))
	return bin, err
}

// openToAll lets every account read and run a download, which the library unpacks for its owner alone.
func openToAll(dir string) error {
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() == 0o755 {
		return err
	}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir || entry.Type() == fs.ModeSymlink {
			return err
		}
		return os.Chmod(path, 0o755)
	})
	if err != nil {
		return err
	}
	return os.Chmod(dir, 0o755) // last, because it marks the work as done
}
