package step

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Env is what the runtime lends to a running step, partitioner, decider or hook.
type Env struct {
	DB        *pgxpool.Pool // for reads; writes belong in the chunk's transaction
	Log       *slog.Logger  // already tagged with job, execution, step and partition
	Job       string
	Step      string       // empty outside a step
	Partition int          // from 0, in the order of the plan
	Attempt   int          // how often this partition has been taken up, from 1
	Grid      int          // in a partitioner: how many partitions are wanted
	Engine    *flow.Engine // for Windrow's own readers and writers
}

// Counts always satisfies Read == Written + Filtered + Rejected.
type Counts struct {
	Read     int64 `json:"read"`     // records consumed, readable or not
	Written  int64 `json:"written"`  // items that the writer accepted
	Filtered int64 `json:"filtered"` // items that the processor dropped on purpose
	Rejected int64 `json:"rejected"` // records set aside, in any phase
}

// Counts returns the committed totals of an earlier step in this run.
func (e *Env) Counts(ctx context.Context, stepName string) (Counts, error) {
	counts, err := e.Engine.Counts(ctx, stepName)
	return Counts(counts), err
}

// Result names a typed value that one step stores for later steps, partitioners
// and deciders. It survives a restart, and may be up to 1 MiB of JSON.
//
//	const total = step.Result[int]("total")
type Result[T any] string

// Set stores value with the calling partition's next commit or its completion,
// in place of any that it set before. Others see it once the partition has completed.
func (r Result[T]) Set(env *Env, value T) error {
	if err := flow.Storable[T](); err != nil {
		return err
	}
	raw, err := encodeState("result "+string(r), value)
	if err != nil {
		return err
	}
	env.Engine.SetResult(string(r), raw)
	return nil
}

// Get returns the value that an earlier step set. It fails unless exactly one did.
func (r Result[T]) Get(ctx context.Context, env *Env) (value T, err error) {
	all, err := r.All(ctx, env)
	if err != nil {
		return value, err
	}
	if len(all) != 1 {
		return value, fmt.Errorf("result %q was set by %d completed partitions, not by one", string(r), len(all))
	}
	return all[0], nil
}

// All returns the value of every completed partition that set one, in the order of the plan.
func (r Result[T]) All(ctx context.Context, env *Env) ([]T, error) {
	stored, err := env.Engine.Results(ctx, string(r))
	if err != nil {
		return nil, err
	}
	values := make([]T, len(stored))
	for i, raw := range stored {
		if values[i], err = flow.Decode[T](raw); err != nil {
			return nil, fmt.Errorf("result %q: %w", string(r), err)
		}
	}
	return values, nil
}

// maxState keeps a checkpoint that grows with the input from slowing every commit.
const maxState = 1 << 20

func encodeState[T any](what string, value T) (flow.JSON, error) {
	raw, err := json.Marshal(&value) // by pointer, as MarshalJSON may need one
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", what, err)
	}
	if len(raw) > maxState {
		return nil, Hint(fmt.Errorf("%s is %d bytes of JSON, over the limit of 1 MiB", what, len(raw)),
			"store a position or a name there, and keep the data itself in a table")
	}
	return raw, nil
}
