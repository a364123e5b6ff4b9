package rig

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// childAttributes keeps a test that panics or is killed from leaving processes behind.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// LimitFiles makes the process's writes fail beyond the first bytes of any file, as on a full disk,
// until lift is called. Only Linux can do that.
func (p *Process) LimitFiles(bytes uint64) (lift func(), err error) {
	var usual unix.Rlimit
	pid := p.cmd.Process.Pid
	if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &usual); err != nil {
		return nil, err
	}
	return func() {
		if p.Running() {
			_ = unix.Prlimit(pid, unix.RLIMIT_FSIZE, &usual, nil) // it may be ending
		}
	}, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: usual.Max}, nil)
}
