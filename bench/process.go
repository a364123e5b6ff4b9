package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

// stopGrace is how long a process may take to exit after SIGTERM.
const stopGrace = 30 * time.Second

// A peak is the most memory that a process had resident.
type peak struct {
	process string
	bytes   int64
}

// A process is a program whose peak memory is measured.
type process struct {
	*exec.Cmd
	name   string
	stderr bytes.Buffer
}

// newProcess prepares a program that gets none of the user's own Windrow settings.
func newProcess(ctx context.Context, name string, env []string, program string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(ctx, program, args...), name: name}
	p.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "WINDROW_") || strings.HasPrefix(entry, "NATS_")
	}), env...)
	p.Stderr = &p.stderr
	p.Cancel = p.terminate
	p.WaitDelay = stopGrace
	return p
}

// startResident starts a server, and returns the line that it prints when it is ready.
func (p *process) startResident() (string, error) {
	stdout, err := p.StdoutPipe()
	if err = errors.Join(err, forgetOwnPeak()); err != nil {
		return "", err
	}
	if err := p.Start(); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		_, stopErr := p.stop()
		return "", errors.Join(fmt.Errorf("read the address of %s: %w", p.name, err), stopErr)
	}
	return strings.TrimSpace(line), nil
}

// measure times the process from start to exit.
func (p *process) measure() (measurement, error) {
	if err := forgetOwnPeak(); err != nil {
		return measurement{}, err
	}
	var most peak
	m, err := timed(func() (err error) {
		if err = p.Start(); err == nil {
			most, err = p.wait()
		}
		return err
	})
	m.peaks = []peak{most}
	return m, err
}

func (p *process) terminate() error { return p.Process.Signal(syscall.SIGTERM) }

// wait returns an error that includes the last that the process printed, unless it exits with status 0.
func (p *process) wait() (peak, error) {
	if err := p.Wait(); err != nil {
		const most = 2000
		printed := bytes.TrimSpace(p.stderr.Bytes())
		return peak{}, fmt.Errorf("%s: %w\n%s", p.name, err, printed[max(len(printed)-most, 0):])
	}
	resident := p.ProcessState.SysUsage().(*syscall.Rusage).Maxrss //nolint:errcheck,forcetypeassert // so on every Unix
	if runtime.GOOS != "darwin" {
		resident *= 1024
	}
	return peak{p.name, resident}, nil
}

// stop ends a process that would otherwise run for ever.
func (p *process) stop() (peak, error) {
	_ = p.terminate() // if it has exited already, wait says how
	defer time.AfterFunc(stopGrace, func() { _ = p.Process.Kill() }).Stop()
	return p.wait()
}

// forgetOwnPeak comes before starting a process, because on Linux a child's
// ru_maxrss starts at its parent's peak. Afterwards it starts at our present
// size, so a figure can be too high only for a child smaller than we are.
func forgetOwnPeak() error {
	if runtime.GOOS != "linux" {
		return nil
	}
	debug.FreeOSMemory()
	const resetPeak = "5"
	return os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0)
}
