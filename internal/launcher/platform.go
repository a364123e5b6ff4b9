package launcher

import (
	"context"
	"errors"
)

// ErrDismissed is the cause with which a worker's context ends when it is no longer wanted.
var ErrDismissed = errors.New("the worker is dismissed")

// Platform is a place where a worker can be started for one partition.
type Platform interface {
	// Run starts the worker for an assignment, or finds the one that an earlier
	// manager started, and returns once it has ended and is cleared away. An error says,
	// for people, why it could not start or how it died. If ctx ends, Run returns soon;
	// if its cause is ErrDismissed, it first ends the worker and clears it away.
	Run(ctx context.Context, a Assignment) error
	// Clear ends and removes every worker of an execution that has ended, also those
	// that an earlier manager started.
	Clear(ctx context.Context, execution int64) error
}

// Assignment is one partition, for a worker of its own.
type Assignment struct {
	Job                  string
	Execution, Partition int64
	// Name is the worker's. It is a valid Kubernetes name, and the same whenever this
	// partition of this execution is launched.
	Name string
	// Args follow the worker's command and configured arguments. They hold no secret:
	// the worker takes its database from the environment.
	Args []string
}
