package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"
)

const storePrefix = "windrow-nats-store-"

// NATS is a JetStream server inside this process, on loopback.
type NATS struct {
	// URL is for nats.Connect, and contains the token.
	URL string

	close func() error
}

// StartNATS starts a server with a temporary store of its own, and removes the stores that killed processes left.
func StartNATS() (*NATS, error) {
	n, err := startNATS(os.TempDir())
	if err != nil {
		return nil, fmt.Errorf("start the embedded NATS server: %w", err)
	}
	return n, nil
}

// Close stops the server and removes its store. It may be called again.
func (n *NATS) Close() error { return n.close() }

func startNATS(tempDir string) (*NATS, error) {
	sweepStores(tempDir)
	store, err := makeStore(tempDir)
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder that you can write to", err)
	}
	token := rand.Text()
	srv, err := server.NewServer(&server.Options{
		Host: loopback, Port: server.RANDOM_PORT, Authorization: token,
		JetStream: true, StoreDir: store.Name(), NoSigs: true,
	})
	if err != nil {
		return nil, errors.Join(err, removeStore(store))
	}
	n := &NATS{close: sync.OnceValue(func() error {
		_ = srv.DisableJetStream() // first, or Shutdown sleeps to let waiting pulls hear of it
		srv.Shutdown()
		srv.WaitForShutdown()
		return removeStore(store)
	})}

	// Start returns once the server listens, and tells only the logger if it cannot.
	log := fatalLog{first: make(chan error, 1)}
	srv.SetLogger(log, false, false)
	srv.Start()
	select {
	case err := <-log.first:
		return nil, errors.Join(err, n.Close())
	default:
	}
	n.URL = (&url.URL{Scheme: "nats", User: url.User(token), Host: srv.Addr().String()}).String()
	return n, nil
}

// makeStore creates a folder and locks it, which marks it as in use.
func makeStore(tempDir string) (lock, error) {
	for {
		dir, err := os.MkdirTemp(tempDir, storePrefix)
		if err != nil {
			return lock{}, err
		}
		// Until it is locked, another process may sweep it away.
		if store, ok, err := claimStore(dir); ok || err != nil {
			return store, err
		}
	}
}

// claimStore locks a store, unless it is in use, gone or another user's.
func claimStore(dir string) (_ lock, ok bool, _ error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return lock{}, false, nil
	}
	if err != nil {
		return lock{}, false, err
	}
	store := lock{file}
	if ok, err = store.try(exclusive); ok {
		if info, err := os.Lstat(dir); err == nil && int(ownerOf(info).Uid) == os.Geteuid() {
			return store, true, nil
		}
	}
	store.release()
	return lock{}, false, err
}

func removeStore(store lock) error {
	defer store.release()
	return os.RemoveAll(store.Name())
}

// sweepStores ignores errors: what it cannot remove is in nobody's way.
func sweepStores(tempDir string) {
	entries, _ := os.ReadDir(tempDir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), storePrefix) {
			continue
		}
		if store, ok, _ := claimStore(filepath.Join(tempDir, entry.Name())); ok {
			_ = removeStore(store)
		}
	}
}

// fatalLog is a server.Logger that keeps the first fatal error and drops the rest.
type fatalLog struct{ first chan error }

func (l fatalLog) Fatalf(format string, args ...any) {
	select {
	case l.first <- fmt.Errorf(format, args...):
	default:
	}
}

func (fatalLog) Errorf(string, ...any)  {}
func (fatalLog) Warnf(string, ...any)   {}
func (fatalLog) Noticef(string, ...any) {}
func (fatalLog) Debugf(string, ...any)  {}
func (fatalLog) Tracef(string, ...any)  {}
