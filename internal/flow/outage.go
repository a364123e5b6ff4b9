package flow

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrOutage marks a failure that passes by itself. The engine waits and goes on
// from the stored state, and spends nobody's retry budget.
var ErrOutage = errors.New("outage")

// ReadyCopy is a comment for a COPY statement whose data is all at hand. If the server
// is left waiting for that data, the connection has failed.
const ReadyCopy = "/* ready */"

// FromDB marks err as an outage if it is a broken connection. It is only for
// errors of database calls: from other code the same errors mean something else.
func FromDB(err error) error {
	_, network := errors.AsType[net.Error](err)
	if network || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, pgconn.ErrConnClosed) {
		return Mark(err, ErrOutage)
	}
	return err
}

// IsOutage reports whether trying again later can succeed with nothing changed.
func IsOutage(err error) bool {
	if errors.Is(err, ErrOutage) {
		return true
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch pgErr.Code {
		case "40001", "40P01", // serialization failure, deadlock
			"53300", "55P03", // too many connections, lock timeout
			"57P01", "57P02", "57P03", "57P05", // shut down, crashed, starting, idle for too long
			"25P03": // idle in a transaction for too long
			return true
		}
		return strings.HasPrefix(pgErr.Code, "08") && pgErr.Code != "08P01"
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return connecting
}

// Backoff returns the wait before the given retry, counted from 1: first,
// doubling up to limit, less up to a quarter so that processes drift apart.
func Backoff(retry int, first, limit time.Duration) time.Duration {
	wait := first
	for ; retry > 1 && wait < limit; retry-- {
		wait *= 2
	}
	wait = min(wait, limit)
	return wait - rand.N(wait/4+1)
}

// OutageBackoff is the wait before the given attempt to reach a server again.
func OutageBackoff(retry int) time.Duration { return Backoff(retry, 50*time.Millisecond, time.Second) }

// Sleep waits for d, or returns the reason why ctx ended first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
		return nil
	}
}
