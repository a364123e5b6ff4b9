package launcher

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// Processes is the Platform that runs each worker as a child of this process.
type Processes struct {
	Command []string // the program and the configured arguments
	Env     []string // of two values for a name, the later counts
	LogDir  string
	Log     *slog.Logger
}

// ParentPipeEnv tells a worker that its standard input is a pipe which closes when
// the manager ends, however it does. That works where a signal to the children cannot.
const ParentPipeEnv = "WINDROW_PARENT_PIPE"

// Run runs a child to its end. If ctx ends first, the child is ended.
func (p Processes) Run(ctx context.Context, a Assignment) error {
	if err := os.MkdirAll(p.LogDir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(p.LogDir, a.Name+".log")
	log, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	child := exec.CommandContext(ctx, p.Command[0], slices.Concat(p.Command[1:], a.Args)...)
	child.Env, child.Stdout, child.Stderr = slices.Concat(p.Env, []string{ParentPipeEnv + "=1"}), log, log
	// A group of its own keeps a terminal's Ctrl-C for the manager, and lets us reach what a wrapper script starts.
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	child.Cancel = func() error { return syscall.Kill(-child.Process.Pid, syscall.SIGTERM) }
	child.WaitDelay = 2 * time.Second // then it is killed
	if _, err := child.StdinPipe(); err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return fmt.Errorf("it could not be started: %w", err)
	}
	defer syscall.Kill(-child.Process.Pid, syscall.SIGKILL) //nolint:errcheck // whatever it has left behind; mostly there is nothing
	p.Log.InfoContext(ctx, fmt.Sprintf("worker %d logs to %s", child.Process.Pid, path), "execution", a.Execution)
	if err := child.Wait(); err != nil {
		return fmt.Errorf("%w; its log %s ends: %s", err, path, lastWords(log))
	}
	return nil
}

// Clear has nothing to do, as no child outlives its manager.
func (Processes) Clear(context.Context, int64) error { return nil }

// lastWords returns the end of a log, on one line.
func lastWords(log *os.File) []byte {
	const most = 400
	size, _ := log.Seek(0, io.SeekEnd) // a log that cannot be read has no last words
	tail, _ := io.ReadAll(io.NewSectionReader(log, max(size-most, 0), most))
	if _, whole, cut := bytes.Cut(tail, []byte{'\n'}); cut && size > most {
		tail = whole
	}
	return bytes.ReplaceAll(bytes.TrimSpace(tail), []byte{'\n'}, []byte(" | "))
}
