package repo

import (
	"crypto/sha256"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// lastInputs spares decoding the inputs of a run, which may be many thousands, at
// each look at it. All who look share one copy.
type lastInputs struct {
	mu     sync.Mutex
	sum    [sha256.Size]byte
	inputs []flow.Input
}

func (l *lastInputs) decode(stored []byte) (inputs []flow.Input, err error) {
	const worthKeeping = 16 << 10
	if len(stored) < worthKeeping {
		err = json.Unmarshal(stored, &inputs)
		return inputs, err
	}
	sum := sha256.Sum256(stored)
	l.mu.Lock()
	defer l.mu.Unlock()
	if sum != l.sum {
		if err := json.Unmarshal(stored, &inputs); err != nil {
			return nil, err
		}
		l.sum, l.inputs = sum, inputs
	}
	return l.inputs, nil
}

// executionRow scans the large columns of an Execution without the driver's JSON decoding.
type executionRow struct {
	pgx.CollectableRow
	last *lastInputs
}

func (r executionRow) Scan(targets ...any) error {
	for i, target := range targets {
		switch target := target.(type) {
		case *flow.JSON:
			targets[i] = (*[]byte)(target)
		case *[]flow.Input:
			inputs, err := r.last.decode(r.RawValues()[i])
			if err != nil {
				return err
			}
			*target, targets[i] = inputs, nil
		}
	}
	return r.CollectableRow.Scan(targets...)
}
