package step

import (
	"context"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

// pacer spaces records out under a rate limit that all partitions share. It books
// short spans of the step's time in the ledger, and spreads its records over them.
type pacer struct {
	ledger flow.Ledger
	rate   float64
	booked int       // records that the current span still has room for
	next   time.Time // when the next of them is due
}

// delay returns how long to wait before the next record.
func (p *pacer) delay(ctx context.Context) (time.Duration, error) {
	const spansPerSecond = 20
	interval := time.Duration(float64(time.Second) / p.rate)
	// A span that went unused is gone: catching up would be a burst.
	if p.booked == 0 || time.Since(p.next) > time.Second/spansPerSecond {
		p.booked = max(1, int(p.rate/spansPerSecond))
		wait, err := p.ledger.Book(ctx, time.Duration(p.booked)*interval)
		if err != nil {
			return 0, err
		}
		p.next = time.Now().Add(wait)
	}
	due := p.next
	p.booked, p.next = p.booked-1, due.Add(interval)
	return time.Until(due), nil
}

// sleep waits for d, or returns ErrStopped as soon as a stop is requested.
func (r *partitionRun) sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.stop, func() { cancel(ErrStopped) })()
	return flow.Sleep(ctx, d)
}
