//go:build !linux

package rig

import (
	"errors"
	"syscall"
)

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }

// LimitFiles needs Linux.
func (p *Process) LimitFiles(uint64) (lift func(), err error) { return nil, errors.ErrUnsupported }
