package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Process is a running program. It is killed when its test ends, and what it
// printed is logged if the test has failed.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
}

// A transcript is output that can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(b)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func start(t testing.TB, cmd *exec.Cmd, account *syscall.Credential) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &p.stdout, &p.stderr, childAttributes()
	cmd.SysProcAttr.Credential = account
	started := make(chan error)
	go func() {
		// To Linux, a process's parent is the thread that started it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.ended)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // ProcessState says how it went
		}
	}()
	Must(t, <-started)
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-p.ended
		if t.Failed() {
			t.Logf("%s: %s\n%.6000s%.600s", p, cmd.ProcessState, p.stderr.String(), p.stdout.String())
		}
	})
	return p
}

// String names the process by its id and command line.
func (p *Process) String() string { return fmt.Sprintf("process %d %q", p.cmd.Process.Pid, p.cmd.Args) }

// Stdout returns what has been printed there so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what has been printed there so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Signal sends a signal. A process that has already ended fails the test, as the fault would have missed.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("send %s to %s: %v", signal, p, err)
	}
}

// TrySignal sends a signal, and reports whether the process was there to get it.
func (p *Process) TrySignal(signal os.Signal) bool { return p.cmd.Process.Signal(signal) == nil }

// Kill is kill -9, and waits until the process is gone.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Exits(-1)
}

// Await waits until the process has printed text, on either stream.
func (p *Process) Await(text string) *Process {
	p.t.Helper()
	if !p.awaitIn(text, &p.stderr, &p.stdout) {
		p.t.Fatalf("%s ended without printing %q", p, text)
	}
	return p
}

// FirstLine waits for a whole line on stdout, and returns it. What has arrived on stderr says nothing about that.
func (p *Process) FirstLine() string {
	p.t.Helper()
	if !p.awaitIn("\n", &p.stdout) {
		p.t.Fatalf("%s ended without printing a line", p)
	}
	line, _, _ := strings.Cut(p.Stdout(), "\n")
	return line
}

// awaitIn waits until one of the streams has text, or the process has ended.
func (p *Process) awaitIn(text string, streams ...*transcript) (found bool) {
	p.t.Helper()
	Eventually(p.t, func() error {
		running := p.Running()
		if found = slices.ContainsFunc(streams, func(s *transcript) bool { return strings.Contains(s.String(), text) }); running && !found {
			return fmt.Errorf("%s has not printed %q", p, text)
		}
		return nil
	})
	return found
}

// Wait returns the exit code, which is -1 after a fatal signal. A process that hangs
// is made to print its goroutines.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.Signal(syscall.SIGCONT)
		p.Signal(syscall.SIGQUIT)
		<-p.ended
		p.t.Fatalf("%s hung:\n%s", p, p.Stderr())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Exits waits for the process, and expects an exit code.
func (p *Process) Exits(want int) *Process {
	p.t.Helper()
	if got := p.Wait(); got != want {
		p.t.Fatalf("%s exited with %d, want %d", p, got, want)
	}
	return p
}

// Says expects each text on stderr. While the process runs, it waits for them.
func (p *Process) Says(texts ...string) *Process {
	p.t.Helper()
	for _, text := range texts {
		if !p.awaitIn(text, &p.stderr) {
			p.t.Errorf("%s did not say %q", p, text)
		}
	}
	return p
}

// PeakMemory is the most bytes that a running process has had resident, and skips the test without Linux's /proc.
// The figure that an ended process leaves is of no use: it includes whatever the test had when it started it.
func (p *Process) PeakMemory() int64 {
	p.t.Helper()
	if runtime.GOOS != "linux" {
		p.t.Skip("needs /proc")
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	Must(p.t, err)
	var kib int64
	_, figure, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(figure, &kib)
	Must(p.t, err)
	return kib << 10
}

// Decode reads an ended process's stdout, which must be exactly one JSON value.
func Decode[T any](p *Process) (value T) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.Stdout()), &value); err != nil {
		p.t.Fatalf("the output of %s: %v", p, err)
	}
	return value
}

// Report is what --json promises for a run.
type Report struct {
	ID     int64  `json:"id"`
	Job    string `json:"job"`
	Status string `json:"status"`
	Steps  []Step `json:"steps"`
}

// Step is what --json promises for a step.
type Step struct {
	Name     string `json:"name"`
	Status   string `json:"status"`
	Read     int64  `json:"read"`
	Written  int64  `json:"written"`
	Filtered int64  `json:"filtered"`
	Rejected int64  `json:"rejected"`
}
