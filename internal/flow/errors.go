package flow

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// The outcomes that are neither success nor failure.
var (
	// ErrStopped means that work was wound down on request, and can be resumed.
	ErrStopped = errors.New("stopped")
	// ErrClaimLost means that the fence failed: someone else owns the work now.
	ErrClaimLost = errors.New("the claim was lost")
	// ErrDeclined means that this worker cannot run the partition, though another might.
	ErrDeclined = errors.New("declined")
	// ErrRefused means that a run was not started, because of how it was asked for.
	ErrRefused = errors.New("refused")
	// ErrOccupied marks an Output's objection that a job's Undo would remove: the target holds rows.
	ErrOccupied = errors.New("occupied")
)

// marked is an error that also matches a sentinel, without saying so in its text.
type marked struct {
	error
	mark error
}

func (m marked) Unwrap() []error { return []error{m.error, m.mark} }

// Mark returns err with its text unchanged, such that errors.Is finds mark in it.
func Mark(err, mark error) error {
	if err == nil {
		return nil
	}
	return marked{err, mark}
}

// Decline marks err with ErrDeclined.
func Decline(err error) error { return Mark(err, ErrDeclined) }

// Refuse marks err with ErrRefused.
func Refuse(err error) error { return Mark(err, ErrRefused) }

type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

// Hint attaches to err what a person should do next.
func Hint(err error, hint string) error {
	if err == nil || hint == "" {
		return err
	}
	return hinted{err, hint}
}

// HintOf returns the outermost hint attached to err, or "".
func HintOf(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.hint
}

// Guard calls users' code, and turns a panic into an error that carries the stack.
func Guard(fn func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n\n%s", cause, debug.Stack())
		}
	}()
	return fn()
}
