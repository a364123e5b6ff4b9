package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A keeper is started as: PROGRAM keeperVerb FOLDER BIN SCRATCH.
const keeperVerb = "__keep-postgres"

// The descriptors that a keeper inherits.
const (
	reportFD = 3 + iota // gets readyReport or an error, and is closed
	gateFD
	aliveFD
)

const (
	readyReport  = "ready"
	restartDelay = time.Second
)

var dispatched atomic.Bool

// Dispatch must be the first call in every main and TestMain that may open the private Postgres.
// It returns at once, unless this process was started as a keeper: then it does that job and exits.
func Dispatch() {
	dispatched.Store(true)
	if len(os.Args) != 5 || os.Args[1] != keeperVerb {
		return
	}
	if err := keep(&Cluster{folder: folder(os.Args[2]), bin: os.Args[3], scratch: os.Args[4] == "true"}); err != nil {
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit(0) lingers for a second under the race detector
}

// startKeeper hands both locks to a new keeper for c, and waits until the server is up.
func startKeeper(ctx context.Context, c *Cluster, gate, alive lock) error {
	if !dispatched.Load() {
		return errors.New("this program cannot keep one running: its main function does not call embedded.Dispatch")
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	reports, reporter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()

	// With a session of its own and no standard streams, it gets no Ctrl-C and holds up no pipeline.
	cmd := exec.Command(program, keeperVerb, string(c.folder), c.bin, strconv.FormatBool(c.scratch))
	cmd.Dir = "/"
	cmd.ExtraFiles = []*os.File{reporter, gate.File, alive.File}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(cmd.Start(), reporter.Close()); err != nil {
		return fmt.Errorf("start the keeper: %w", err)
	}
	go cmd.Wait() //nolint:errcheck // only reaps it

	defer context.AfterFunc(ctx, func() { _ = reports.SetReadDeadline(time.Now()) })()
	report, err := io.ReadAll(reports)
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	case len(report) == 0:
		return errors.New("the keeper was killed while it started the server; run the command again")
	case string(report) != readyReport:
		return errors.New(string(report))
	}
	return nil
}

// keep is the keeper's life: it runs c until the last user has gone.
func keep(c *Cluster) error {
	sealDescriptors()
	report := os.NewFile(reportFD, "report")
	gate, alive := lock{os.NewFile(gateFD, gateLock)}, lock{os.NewFile(aliveFD, keeperLock)}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	users, err := openLock(c.folder.path(usersLock))
	defer users.leave()
	defer alive.release() // first, so that whoever waits to be a user then finds no keeper
	if err == nil {
		go func() {
			_ = users.block(exclusive)
			stop()
		}()
		err = c.startKept(ctx)
	}
	// Writing the report fails if the command that started us has gone. Others may still want the server.
	if err != nil {
		_, _ = report.WriteString(err.Error())
		return errors.Join(err, c.stopKept())
	}
	gate.release()
	_, _ = report.WriteString(readyReport)
	_ = report.Close()

	c.restartUntilDone(ctx)
	return c.stopKept()
}

func (c *Cluster) startKept(ctx context.Context) (err error) {
	if c.account, err = serverAccount(c.folder); err != nil {
		return err
	}
	if err := os.Rename(c.folder.path(logFile), c.folder.path(logFile+".old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_, err = c.Start(ctx)
	return err
}

func (c *Cluster) restartUntilDone(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-c.server.exited:
		}
		// Data that has been deleted is not silently replaced by an empty database.
		_, err := os.Stat(c.folder.path(dataDir))
		if err == nil {
			_, err = c.Start(ctx)
		}
		if err != nil {
			select {
			case <-ctx.Done():
			case <-time.After(restartDelay):
			}
		}
	}
}

func (c *Cluster) stopKept() error {
	if c.scratch {
		return errors.Join(c.Crash(), c.erase())
	}
	return c.Stop()
}

// sealDescriptors keeps our own inherited descriptors from Postgres, and closes those that a shell or make
// passed down to the command: someone may be waiting for the other end. What Go opened is close-on-exec.
func sealDescriptors() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > aliveFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	for fd := reportFD; fd <= aliveFD; fd++ {
		unix.CloseOnExec(fd)
	}
}
