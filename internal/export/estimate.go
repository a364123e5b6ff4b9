package export

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"
)

// extent is about how large a source is.
type extent struct {
	rows, bytes int64
	pages       int64   // of its longest heap
	cost        float64 // of reading it all, as the planner counts
}

// estimate is what the planner expects of a query.
type estimate struct {
	Rows  float64 `json:"Plan Rows"`
	Width float64 `json:"Plan Width"`
	Cost  float64 `json:"Total Cost"`
}

func (e export) explain(ctx context.Context, tx pgx.Tx, sql string, args ...string) (estimate, error) {
	result := e.query(ctx, tx, "EXPLAIN (FORMAT JSON) "+sql, args...).Read()
	if result.Err != nil {
		return estimate{}, result.Err
	}
	var explained [1]struct{ Plan estimate }
	err := json.Unmarshal(result.Rows[0][0], &explained)
	return explained[0].Plan, err
}

// rereads reports whether finding the rows of p costs about as much as reading all,
// as it does when no index leads to the key that was asked for.
func (e export) rereads(ctx context.Context, tx pgx.Tx, s source, p part, whole extent) (bool, error) {
	if len(e.Key) == 0 {
		return false, nil
	}
	s.Order = nil
	sql, args := e.selection(s, p, 0)
	expected, err := e.explain(ctx, tx, sql, args...)
	return expected.Cost > whole.cost/2, err
}

// measure asks the planner and the catalog, and reads no row.
func (e export) measure(ctx context.Context, tx pgx.Tx, s source) (extent, error) {
	expected, err := e.explain(ctx, tx, "SELECT * FROM "+s.From)
	const plausible = 1e12
	rows := min(expected.Rows, plausible)
	size := extent{rows: int64(rows), bytes: int64(rows * expected.Width), cost: expected.Cost}
	if err != nil || len(s.Heaps) == 0 {
		return size, err
	}
	err = tx.QueryRow(ctx, `
		SELECT coalesce(sum(pg_table_size(heap)), 0)::bigint, coalesce(max(pg_relation_size(heap)), 0) / current_setting('block_size')::int
		FROM unnest($1::oid[]) heap`, s.Heaps).Scan(&size.bytes, &size.pages)
	return size, err
}

// scattered reports whether the statistics show a table's rows to lie in little relation to their key.
func scattered(ctx context.Context, tx pgx.Tx, s source) (found bool, err error) {
	if len(s.Heaps) == 0 || len(s.Split) == 0 {
		return false, nil
	}
	err = tx.QueryRow(ctx, `
		SELECT coalesce(avg(abs(correlation)) < 0.5, false) FROM unnest($1::oid[]) heap, pg_identify_object_as_address('pg_class'::regclass, heap, 0) o,
		LATERAL (SELECT correlation FROM pg_stats WHERE schemaname = o.object_names[1]::name AND tablename = o.object_names[2]::name AND attname = $2 OFFSET 0) s`,
		s.Heaps, s.Split[0].Name).Scan(&found)
	return found, err
}
