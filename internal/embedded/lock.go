package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// pollInterval paces the waits for which the system offers no event that a context can interrupt.
const pollInterval = 2 * time.Millisecond

type lockMode int

const (
	shared    lockMode = unix.LOCK_SH
	exclusive lockMode = unix.LOCK_EX
)

// A lock is an open file to flock. A child that inherits the file holds the lock too, until every
// holder has closed it or one has called release.
type lock struct{ *os.File }

func openLock(path string) (lock, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	return lock{file}, err
}

// awaitLock opens the lock at path and waits until it holds it.
func awaitLock(ctx context.Context, path string, mode lockMode) (lock, error) {
	l, err := openLock(path)
	if err != nil {
		return lock{}, err
	}
	if err := poll(ctx, func() (bool, error) { return l.try(mode) }); err != nil {
		return lock{}, errors.Join(err, l.Close())
	}
	return l, nil
}

// try takes the lock unless someone else's hold conflicts with mode.
func (l lock) try(mode lockMode) (bool, error) {
	err := unix.Flock(int(l.Fd()), int(mode)|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("lock %s: %w", l.Name(), err)
	}
	return true, nil
}

// block waits for the lock, and cannot be interrupted.
func (l lock) block(mode lockMode) error {
	for {
		if err := unix.Flock(int(l.Fd()), int(mode)); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// release unlocks before it closes, because a child that another goroutine is just starting has a copy of the file.
func (l lock) release() {
	_ = unix.Flock(int(l.Fd()), unix.LOCK_UN)
	l.leave()
}

// leave closes the file, and leaves the lock to the children that inherited it.
func (l lock) leave() { _ = l.Close() }

// poll calls done until it reports true or fails, less often the longer that takes.
func poll(ctx context.Context, done func() (bool, error)) error {
	for start := time.Now(); ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(pollInterval+time.Since(start)/50, 100*time.Millisecond)):
		}
	}
}
