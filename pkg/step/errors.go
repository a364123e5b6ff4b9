package step

import (
	"errors"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

var (
	// ErrEnd is what Read returns at the end of the input. It is not io.EOF, so
	// that one leaking from a dropped connection cannot look like success.
	ErrEnd = errors.New("step: end of input")
	// ErrFilter is what a processor returns to drop an item on purpose.
	ErrFilter = errors.New("step: item filtered")
	// ErrStopped is the outcome of a step or a run that was stopped on request.
	ErrStopped = flow.ErrStopped

	errReject = errors.New("reject")
	errRetry  = errors.New("retry")
)

// Reject marks a record as bad: it is stored with err as the reason, and counts
// towards MaxRejects. A reader must have moved past the record. From a writer it
// means that some of the items are bad, and the engine finds out which.
func Reject(err error) error { return flow.Mark(err, errReject) }

// IsReject reports whether err has been marked by [Reject].
func IsReject(err error) bool { return errors.Is(err, errReject) }

// Suspect lets a writer that returns a [Reject] say that items[index] is probably
// the bad one. A right guess saves the search; a wrong one does no harm.
func Suspect(index int, err error) error {
	if err == nil {
		return nil
	}
	return suspect{err, index}
}

type suspect struct {
	error
	index int
}

func (s suspect) Unwrap() error { return s.error }

// Retry marks err as passing. The chunk is rolled back, the reader and writer
// are reopened at the checkpoint, and records commit one at a time until they
// are past the failure. Retry(Reject(err)) rejects once MaxRetries is spent.
func Retry(err error) error { return flow.Mark(err, errRetry) }

// RetryAfter has a processor called again with the same item after wait, up to
// MaxRetries times. Nothing is rolled back.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return later{err, wait}
}

type later struct {
	error
	wait time.Duration
}

func (l later) Unwrap() error { return l.error }

// fatal fails the step, whatever marks it carries and even if the pass had ended
// only to be retried. Errors of hooks and of Close are fatal.
type fatal struct{ error }

func (e fatal) Unwrap() error { return e.error }

func isFatal(err error) bool {
	_, ok := errors.AsType[fatal](err)
	return ok
}

// Hint attaches to err what a person should do next. It is shown with the failure.
func Hint(err error, hint string) error { return flow.Hint(err, hint) }
