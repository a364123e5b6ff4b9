package pg

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Keys is the rows of a source whose key is above After and at most Through. The
// bounds are the keys as text; a nil After is no bound, and a nil Through is the
// highest key at the time of the first read.
type Keys struct {
	Source  Source  `json:"source"`
	After   *string `json:"after,omitempty"`
	Through *string `json:"through,omitempty"`
	Rows    int64   `json:"rows,omitempty"` // an estimate
}

// Size is about how many rows k holds.
func (k Keys) Size() int64 { return k.Rows }

// Splitter is the partitioner that calls [Split] on source, in a job with parameters P.
func Splitter[P any](source Source) partition.Partitioner[P, Keys] {
	return func(ctx context.Context, env *step.Env, _ P) ([]Keys, error) { return Split(ctx, env, source) }
}

// Split cuts a source into key ranges for partition.Each. The bounds come from a
// sample of the rows, so the ranges are even however the keys are spread.
func Split(ctx context.Context, env *step.Env, source Source) ([]Keys, error) {
	k, err := source.describe(ctx, env)
	if err != nil {
		return nil, err
	}
	last, err := k.lastKey(ctx)
	if err != nil {
		return nil, err
	}
	var rows float64
	var bounds []string
	err = k.read(ctx, func(tx pgx.Tx) error {
		wanted, sample, share, err := k.sample(ctx, env, tx)
		if err != nil {
			return err
		}
		fractions := make([]float64, wanted-1)
		for i := range fractions {
			fractions[i] = float64(i+1) / float64(wanted)
		}
		return tx.QueryRow(ctx, fmt.Sprintf(
			`SELECT count(*) / %g::float8, (percentile_disc($%d::float8[]) WITHIN GROUP (ORDER BY %s))::text[] FROM %s %s`,
			share, len(k.Args)+1, k.key, k.from, sample), k.args(fractions)...).Scan(&rows, &bounds)
	})
	if err != nil {
		return nil, err
	}
	bounds = slices.Compact(bounds)
	parts := make([]Keys, len(bounds)+1)
	for i := range parts {
		parts[i] = Keys{Source: source, Through: last, Rows: int64(rows / float64(len(parts)))}
		if i > 0 {
			parts[i].After, parts[i-1].Through = &bounds[i-1], &bounds[i-1]
		}
	}
	return parts, nil
}

// sample returns how many ranges to cut, and a clause that picks a share of the
// rows that is large enough for that.
func (k *keyed) sample(ctx context.Context, env *step.Env, tx pgx.Tx) (wanted int, clause string, share float64, err error) {
	if k.indexed {
		const pageSize, pagesPerPart, leastPages = 8192, 40, 500
		wanted = partition.ForBytes(env, k.bytes)
		share = min(1, float64(max(wanted*pagesPerPart, leastPages))*pageSize/float64(max(k.bytes, 1)))
		return wanted, fmt.Sprintf("TABLESAMPLE SYSTEM (%g)", share*100), share, nil
	}
	// Each range may cost a run of the whole query, so there are no more than the grid.
	const usualRowBytes, rowsPerPart = 100, 2000
	var rows int64
	err = tx.QueryRow(ctx, "SELECT count(*) FROM "+k.from, k.args()...).Scan(&rows)
	wanted = min(partition.ForBytes(env, rows*usualRowBytes), max(env.Grid, 1))
	share = min(1, float64(wanted*rowsPerPart)/float64(max(rows, 1)))
	return wanted, fmt.Sprintf("WHERE random() < %g", share), share, err
}
