package engine

import (
	"context"
	"errors"
)

// Ready says whether the servers can be reached. Anyone may ask, so it says no more.
func (e *Engine) Ready(ctx context.Context) error {
	if e.Store.Ping(ctx) != nil {
		return errors.New("the database cannot be reached")
	}
	if e.bus != nil && !e.bus.Connected() {
		return errors.New("NATS cannot be reached")
	}
	return nil
}
