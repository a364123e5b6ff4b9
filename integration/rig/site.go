package rig

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/pgtest"
)

// A Site is where commands run: a folder, and the servers that the environment names.
// A changed copy is another machine of the same deployment.
type Site struct {
	// Dir is the working folder.
	Dir string
	// DatabaseURL is empty for the private Postgres, whose home is in Dir.
	DatabaseURL string
	// NATS is nil for the embedded server and workers.
	NATS *NATS
	// StateSchema is empty for the default.
	StateSchema string

	t       testing.TB
	custom  bool
	meddler *Meddler
	bin     string
	account *syscall.Credential
}

// Bare returns a site with nothing configured.
func Bare(t testing.TB) Site {
	t.Helper()
	DependOnSources(t)
	dir, err := os.MkdirTemp("", "windrow-rig-") //nolint:usetesting // no other account could enter t.TempDir
	Must(t, err)
	t.Cleanup(func() { Must(t, os.RemoveAll(dir)) })
	s := Site{Dir: dir, t: t, bin: BinFolder()}
	Must(t, os.Mkdir(s.temp(), 0o700))
	return s
}

// New returns a site with a fresh database, and workers inside the manager.
func New(t testing.TB) Site {
	t.Helper()
	s := Bare(t)
	s.DatabaseURL = pgtest.URL(t)
	return s
}

// Distributed returns a site with a fresh database and a NATS server, and no workers yet.
func Distributed(t testing.TB) Site {
	t.Helper()
	s := New(t)
	s.NATS = StartNATS(t)
	return s
}

const customProgram = "custom"

// Custom returns the site with a user's program, that of the package jobs, as its manager and its worker.
func (s Site) Custom() Site {
	s.custom = true
	return s
}

func (s Site) temp() string { return filepath.Join(s.Dir, "tmp") }

// Unprivileged returns the site as an ordinary user has it: if the test runs as root,
// the folder is handed to the account nobody, which then runs the commands.
func (s Site) Unprivileged() Site {
	s.t.Helper()
	if os.Geteuid() != 0 {
		return s
	}
	const nobody = 65534
	for _, program := range []string{"manager", "worker"} { // the module may be out of its reach
		Must(s.t, exec.Command("install", "-m", "755", filepath.Join(s.bin, program), s.Dir).Run())
	}
	Must(s.t, errors.Join(os.Chown(s.Dir, nobody, nobody), os.Chown(s.temp(), nobody, nobody)))
	s.bin, s.account = s.Dir, &syscall.Credential{Uid: nobody, Gid: nobody}
	return s
}

// Proxied returns the site with a new proxy between it and its database.
func (s Site) Proxied() (Site, *Proxy) {
	s.t.Helper()
	address, err := url.Parse(s.DatabaseURL)
	Must(s.t, err)
	proxy := NewProxy(s.t, address.Host)
	return s.Through(proxy), proxy
}

// Through returns the site with a proxy between it and its database.
func (s Site) Through(proxy *Proxy) Site {
	s.t.Helper()
	address, err := url.Parse(s.DatabaseURL)
	Must(s.t, err)
	query := address.Query()
	query.Set("sslmode", "disable")
	address.Host, address.RawQuery = proxy.Address, query.Encode()
	s.DatabaseURL = address.String()
	return s
}

// Write puts a file in the site's folder, and returns its path.
func (s Site) Write(name string, content []byte) string {
	s.t.Helper()
	path := filepath.Join(s.Dir, name)
	Must(s.t, os.WriteFile(path, content, 0o644))
	return path
}

// WriteProgram is [Site.Write] for a file that is to be run.
func (s Site) WriteProgram(name string, content []byte) string {
	s.t.Helper()
	// A child forked meanwhile would keep the file open for writing, and so unable to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	path := filepath.Join(s.Dir, name)
	Must(s.t, os.WriteFile(path, content, 0o755))
	return path
}

// Manager starts the manager.
func (s Site) Manager(args ...string) *Process {
	s.t.Helper()
	return s.Start("manager", args...)
}

// Worker starts a worker, and waits until it takes requests.
func (s Site) Worker(args ...string) *Process {
	s.t.Helper()
	return s.Start("worker", args...).Await("worker ready")
}

// Start starts one of the two programs.
func (s Site) Start(program string, args ...string) *Process {
	s.t.Helper()
	if s.custom {
		if program == "worker" {
			args = append([]string{"worker"}, args...)
		}
		program = customProgram
	}
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir = s.Dir
	// No setting of the person who runs the tests may lead to their own data.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "PG") })
	natsURL := ""
	if s.NATS != nil {
		natsURL = s.NATS.URL
	}
	if s.meddler != nil {
		natsURL = s.meddler.url
	}
	cmd.Env = append(cmd.Env, "DATABASE_URL="+s.DatabaseURL, "NATS_URL="+natsURL, "WINDROW_STATE_SCHEMA="+s.StateSchema,
		"WINDROW_HOME="+filepath.Join(s.Dir, "home"), "TMPDIR="+s.temp())
	if s.account != nil {
		cmd.Env = append(cmd.Env, "HOME="+s.Dir, "XDG_CACHE_HOME=")
	}
	return start(s.t, cmd, s.account)
}

// Connect opens a connection of the test's own, for the caller to close.
func (s Site) Connect() *pgx.Conn {
	s.t.Helper()
	if s.DatabaseURL == "" {
		s.t.Fatal("the site has no database URL; the db command prints that of the private Postgres")
	}
	conn, err := pgx.Connect(context.Background(), s.DatabaseURL)
	Must(s.t, err)
	return conn
}

// Exec runs SQL statements.
func (s Site) Exec(sql string) {
	s.t.Helper()
	conn := s.Connect()
	defer conn.Close(s.t.Context())
	_, err := conn.Exec(s.t.Context(), sql)
	Must(s.t, err)
}

// Value returns the one value that a query yields.
func Value[T any](s Site, query string, args ...any) (value T) {
	s.t.Helper()
	conn := s.Connect()
	defer conn.Close(s.t.Context())
	if err := conn.QueryRow(s.t.Context(), query, args...).Scan(&value); err != nil {
		s.t.Fatalf("%s: %v", query, err)
	}
	return value
}

// Await waits until a query yields true.
func (s Site) Await(query string, args ...any) {
	s.t.Helper()
	Eventually(s.t, func() error {
		if !Value[bool](s, query, args...) {
			return fmt.Errorf("not true: %s", query)
		}
		return nil
	})
}

// Refusing returns a loopback address at which connections are refused, unless a server is told to listen
// there. Its port is kept until the test ends, so the system gives it to nobody else.
func Refusing(t testing.TB) string {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	Must(t, err)
	syscall.CloseOnExec(socket)
	t.Cleanup(func() { Must(t, syscall.Close(socket)) })
	// This socket never listens. BSD lets a server share its port only if their addresses differ, so it has none.
	Must(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	Must(t, syscall.Bind(socket, &syscall.SockaddrInet4{}))
	bound, err := syscall.Getsockname(socket)
	Must(t, err)
	return fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port) //nolint:errcheck // it was bound as one
}
