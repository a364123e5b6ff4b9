package worker

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

func TestTheLoserOfADeadlockStandsBack(t *testing.T) {
	t.Parallel()
	deadlock := fmt.Errorf("write: %w", &pgconn.PgError{Code: "40P01"})
	if lost, other := pauseAfter(deadlock, 1), pauseAfter(flow.ErrOutage, 1); lost < 5*other {
		t.Errorf("it waits %v, and %v after another outage", lost, other)
	}
	if longest := pauseAfter(deadlock, 100); longest > repo.LeaseTime/2 {
		t.Errorf("a wait of %v may let the lease lapse", longest)
	}
}
