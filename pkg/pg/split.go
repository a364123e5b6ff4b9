package pg

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Source is a table, to be read in the order of a key.
type Source struct {
	Table string `json:"table"`
	// Key is a unique column that is never NULL, of any type that can be sorted.
	Key string `json:"key"`
}

// Keys is the rows of a source whose key is above After and at most Through. The
// bounds are the keys as text; nil is no bound.
type Keys struct {
	Source  Source  `json:"source"`
	After   *string `json:"after,omitempty"`
	Through *string `json:"through,omitempty"`
	Rows    int64   `json:"rows,omitempty"` // an estimate
}

// Size is about how many rows k holds.
func (k Keys) Size() int64 { return k.Rows }

// Split cuts a source into key ranges for partition.Each. The bounds come from a
// sample of the rows, so the ranges are even however the keys are spread.
func Split(ctx context.Context, env *step.Env, source Source) ([]Keys, error) {
	table, err := source.describe(ctx, env)
	if err != nil {
		return nil, err
	}
	wanted := partition.ForBytes(env, table.bytes)
	const pageSize, pagesPerPart, leastPages = 8192, 40, 500
	share := min(1, float64(max(wanted*pagesPerPart, leastPages))*pageSize/float64(max(table.bytes, 1)))
	fractions := make([]float64, wanted-1)
	for i := range fractions {
		fractions[i] = float64(i+1) / float64(wanted)
	}

	var sampled int64
	var bounds []string
	err = env.DB.QueryRow(ctx, fmt.Sprintf(
		`SELECT count(*), (percentile_disc($1::float8[]) WITHIN GROUP (ORDER BY %s))::text[] FROM %s TABLESAMPLE SYSTEM ($2)`,
		quote(source.Key), table.name), fractions, share*100).Scan(&sampled, &bounds)
	if err != nil {
		return nil, fmt.Errorf("sample %s: %w", source.Table, flow.FromDB(err))
	}
	bounds = slices.Compact(bounds)
	parts := make([]Keys, len(bounds)+1)
	for i := range parts {
		parts[i] = Keys{Source: source, Rows: int64(float64(sampled) / share / float64(len(parts)))}
		if i > 0 {
			parts[i].After, parts[i-1].Through = &bounds[i-1], &bounds[i-1]
		}
	}
	return parts, nil
}

// keyedTable is a Source as the catalog has it.
type keyedTable struct {
	relation
	keyType string
	bytes   int64
}

// describe refuses a key that could tie or be NULL, as paging would then lose rows.
func (s Source) describe(ctx context.Context, env *step.Env) (table keyedTable, err error) {
	if table.relation, err = find(ctx, env, env.DB, s.Table); err != nil {
		return table, err
	}
	var sound bool
	err = env.DB.QueryRow(ctx, `
		SELECT format_type(atttypid, atttypmod),
			attnotnull AND EXISTS (
				SELECT FROM pg_index WHERE indrelid = attrelid AND indisunique AND indisvalid
					AND indnkeyatts = 1 AND indkey[0] = attnum AND indpred IS NULL),
			coalesce((SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree(attrelid)), pg_relation_size(attrelid))::bigint
		FROM pg_attribute WHERE attrelid = $1 AND attname = $2 AND attnum > 0`,
		table.oid, s.Key).Scan(&table.keyType, &sound, &table.bytes)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return table, fmt.Errorf("table %s has no column %q", s.Table, s.Key)
	case err == nil && !sound:
		return table, step.Hint(fmt.Errorf("column %q of %s may hold equal or NULL values, so it cannot mark a place in the table", s.Key, s.Table),
			"use the primary key, or a NOT NULL column with a unique index of its own")
	}
	return table, flow.FromDB(err)
}
