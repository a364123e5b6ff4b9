package embedded

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// The signals by which Postgres is told to stop.
const (
	fastShutdown      = syscall.SIGINT
	immediateShutdown = syscall.SIGQUIT
)

// A process is one of Postgres's programs, running as our child.
type process struct {
	*os.Process
	exited chan struct{}
	err    error // set before exited is closed
}

// spawn starts a program as the server's account, with its output in the log. It and its children hold running.
func (c *Cluster) spawn(running lock, program string, args ...string) (*process, error) {
	log, err := os.OpenFile(c.folder.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	dir, err := os.Open(string(c.folder))
	if err != nil {
		return nil, err
	}
	defer dir.Close()

	cmd := exec.Command(filepath.Join(c.bin, program), args...)
	cmd.Dir, cmd.Env = "/", serverEnvironment()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{dir, running.File} // seenByAccount counts on dir being first
	cmd.SysProcAttr = childAttributes(c.account)

	p := &process{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		p.Process = cmd.Process
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// stop signals the process and waits for it to exit.
func (p *process) stop(signal syscall.Signal) error {
	if err := p.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.exited
	return nil
}

// serverEnvironment is ours without the variables by which a user's own Postgres or locale would steer this one.
func serverEnvironment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "PG") })
	return append(env, "LC_ALL=C")
}

// serverPath returns the path by which Postgres reaches a file in the folder.
func (c *Cluster) serverPath(name string) string {
	if c.account == nil {
		return c.folder.path(name)
	}
	return filepath.Join(c.folder.seenByAccount(), name)
}

// explain adds the end of the server's log to err.
func (f folder) explain(err error) error {
	const maxBytes, maxLines = 4096, 6
	log, openErr := os.Open(f.path(logFile))
	if openErr != nil {
		return err
	}
	defer log.Close()
	_, _ = log.Seek(-maxBytes, io.SeekEnd) // fails on a shorter log, which is then read whole
	tail, _ := io.ReadAll(log)
	lines := strings.Split(strings.TrimSpace(string(tail)), "\n")
	return fmt.Errorf("%w; %s ends:\n  %s", err, log.Name(), strings.Join(lines[max(0, len(lines)-maxLines):], "\n  "))
}
