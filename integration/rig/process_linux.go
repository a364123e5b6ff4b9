package rig

import "syscall"

// childAttributes keeps a test that panics or is killed from leaving processes behind.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
