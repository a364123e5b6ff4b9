package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// A Cluster is a Postgres that its owner starts and stops, as a child of this process. The keeper runs one,
// and so do tests that break their database. Its methods are not for concurrent use.
type Cluster struct {
	folder  folder
	bin     string
	account *syscall.Credential
	scratch bool // the data is not worth an fsync
	port    int  // zero until the first start
	server  *process
}

// NewCluster finds the programs for the Postgres under home, and does not start it.
func NewCluster(ctx context.Context, home string, log *slog.Logger) (*Cluster, error) {
	f, err := makeFolder(home)
	if err != nil {
		return nil, err
	}
	return f.cluster(ctx, log)
}

func (f folder) cluster(ctx context.Context, log *slog.Logger) (*Cluster, error) {
	account, err := serverAccount(f)
	if err != nil {
		return nil, err
	}
	bin, err := newFinder(account, log).binariesFor(ctx, f.path(dataDir))
	if err != nil {
		return nil, err
	}
	return &Cluster{folder: f, bin: bin, account: account}, nil
}

// Start creates the data if there is none, and returns the server's URL once it accepts connections.
// Every start of one Cluster gives the same URL.
func (c *Cluster) Start(ctx context.Context) (string, error) {
	running, err := c.awaitPredecessor(ctx)
	if err != nil {
		return "", err
	}
	defer running.leave()
	if c.scratch && c.port == 0 {
		if err := c.erase(); err != nil {
			return "", err
		}
	}
	if err := c.initialize(ctx, running); err != nil {
		return "", err
	}
	if c.port != 0 {
		err = c.launch(ctx, running, c.port)
	} else {
		err = c.launchOnFreePort(ctx, running)
	}
	if err != nil {
		return "", err
	}
	return c.folder.url()
}

// Stop ends the sessions, writes a checkpoint and waits for the server to exit. It does nothing to a stopped server.
func (c *Cluster) Stop() error { return c.stop(fastShutdown) }

// Crash stops the server without a checkpoint, so that the next start has to recover.
func (c *Cluster) Crash() error { return c.stop(immediateShutdown) }

func (c *Cluster) stop(signal syscall.Signal) error {
	if c.server == nil {
		return nil
	}
	return c.server.stop(signal)
}

func (c *Cluster) erase() error { return os.RemoveAll(c.folder.path(dataDir)) }

// awaitPredecessor waits until no process of an earlier server is left, and returns the lock for the next to hold.
func (c *Cluster) awaitPredecessor(ctx context.Context) (lock, error) {
	running, err := openLock(c.folder.path(serverLock))
	if err != nil {
		return lock{}, err
	}
	err = poll(ctx, func() (bool, error) {
		free, err := running.try(exclusive)
		if pid, ours := c.leftoverPID(); ours && err == nil {
			if !free {
				stopOrphan(pid)
				return false, nil
			}
			// Postgres would take a zombie, or a stranger that has the pid by now, for a live server.
			err = os.Remove(c.folder.path(dataDir, pidFile))
		}
		return free, err
	})
	if err != nil {
		running.leave()
		return lock{}, err
	}
	return running, nil
}

const pidFile = "postmaster.pid"

// leftoverPID returns the pid in Postgres's pid file, if we started that server. One started by hand is left alone.
func (c *Cluster) leftoverPID() (pid int, ours bool) {
	pid, _ = c.status()
	started, err := c.folder.readNumber(serverLock)
	return pid, err == nil && pid > 0 && pid == started
}

// status reads Postgres's pid file as pg_ctl does. Without one, the pid is zero.
func (c *Cluster) status() (pid int, ready bool) {
	const statusLine = 7
	text, _ := os.ReadFile(c.folder.path(dataDir, pidFile))
	lines := strings.Split(string(text), "\n")
	pid, _ = strconv.Atoi(lines[0])
	return pid, len(lines) > statusLine && strings.TrimSpace(lines[statusLine]) == "ready"
}

func (c *Cluster) launchOnFreePort(ctx context.Context, running lock) error {
	for {
		port, err := c.folder.choosePort()
		if err != nil {
			return err
		}
		err = c.launch(ctx, running, port)
		if lostPort := err != nil && ctx.Err() == nil && !portIsFree(port); !lostPort {
			return err
		}
	}
}

func (c *Cluster) launch(ctx context.Context, running lock, port int) error {
	server, err := c.spawn(running, "postgres", "-D", c.serverPath(dataDir), "-p", strconv.Itoa(port),
		"-c", "listen_addresses="+loopback, "-c", "unix_socket_directories=", "-c", "cluster_name=windrow")
	if err != nil {
		return err
	}
	c.server = server
	if _, err = running.WriteAt(fmt.Appendf(nil, "%-10d", server.Pid), 0); err == nil {
		err = poll(ctx, func() (bool, error) {
			select {
			case <-server.exited:
				return false, c.folder.explain(errors.New("the server exited while starting"))
			default:
				pid, ready := c.status()
				return ready && pid == server.Pid, nil
			}
		})
	}
	if err != nil {
		return errors.Join(err, c.Crash())
	}
	c.port = port
	return nil
}
