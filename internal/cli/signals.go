package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

var errInterrupted = flow.Mark(errors.New("interrupted"), flow.ErrStopped)

// leastGrace is the time that a clean stop gets whatever comes. Wrappers such as timeout
// signal both the process and its group, so one request to stop arrives as two.
const leastGrace = time.Second

// interruptible returns a context that the first signal ends. The second quits.
func interruptible(stderr io.Writer) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		awaitQuit(signals, func() { cancel(errInterrupted) })
		fmt.Fprintln(stderr, "quitting; what was committed is safe")
		os.Exit(exitStopped)
	}()
	return ctx
}

// awaitQuit calls stop at the first signal, and returns when the process is to quit.
func awaitQuit(signals <-chan os.Signal, stop func()) {
	<-signals
	stop()
	time.Sleep(leastGrace)
	<-signals
}
