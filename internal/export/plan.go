package export

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// part is the rows from one key up to, but not including, another. A bound is the
// text of each column of the key, or a ctid; none is no bound.
type part struct {
	From  []string `json:"from,omitempty"`
	To    []string `json:"to,omitempty"`
	Nulls bool     `json:"nulls,omitempty"` // instead, the rows whose key is NULL
	Sorts bool     `json:"sorts,omitempty"` // the rows lie in no such order, so following an index would leap about
	Rows  int64    `json:"rows"`            // an estimate
	Of    int      `json:"of"`              // how many parts there are
}

// Size is about how many rows p holds.
func (p part) Size() int64 { return p.Rows }

// extent is about how large a source is.
type extent struct {
	rows, bytes int64
	pages       int64 // of its longest heap
}

func (e export) plan(ctx context.Context, env *step.Env) ([]part, error) {
	at, err := e.moment(env.Engine.Stages)
	if err != nil {
		return nil, err
	}
	tx, err := e.enter(ctx, env, at)
	if err != nil {
		return nil, err
	}
	defer end(tx)
	s := at.Source
	size, err := e.measure(ctx, tx, s)
	if err != nil {
		return nil, e.failed(err)
	}
	wanted := partition.ForBytes(env, size.bytes)
	if len(s.Heaps) == 0 || len(e.Key) > 0 {
		wanted = min(wanted, env.Grid) // with no index, each part costs a read of the whole
	}
	sorts, err := scattered(ctx, tx, s)
	if err != nil {
		return nil, e.failed(err)
	}
	if sorts && env.Engine.Settings.Partitions == 0 {
		wanted = max(wanted/4, min(wanted, 2)) // each part reads most of the pages
	}

	var starts [][]string
	switch {
	case s.byPage():
		for _, span := range partition.Spans(size.pages, wanted) {
			starts = append(starts, []string{fmt.Sprintf("(%d,0)", span.Start)})
		}
	case len(s.Split) > 0 && wanted > 1:
		if starts, err = e.sampleKeys(ctx, tx, s, size, wanted); err != nil {
			return nil, e.failed(err)
		}
	}
	parts := make([]part, max(len(starts), 1))
	for i := range parts {
		if parts[i].Rows = size.rows / int64(len(parts)); i > 0 {
			parts[i].From, parts[i-1].To = starts[i], starts[i]
		}
	}
	if s.Nullable && len(parts) > 1 {
		parts = append(parts, part{Nulls: true})
	}
	for i := range parts {
		parts[i].Of, parts[i].Sorts = len(parts), sorts
	}
	return parts, nil
}

// measure asks the planner and the catalog, and reads no row.
func (e export) measure(ctx context.Context, tx pgx.Tx, s source) (size extent, err error) {
	result := e.query(ctx, tx, "EXPLAIN (FORMAT JSON) SELECT * FROM "+s.From).Read()
	if result.Err != nil {
		return size, result.Err
	}
	var explained [1]struct {
		Plan struct {
			Rows  float64 `json:"Plan Rows"`
			Width float64 `json:"Plan Width"`
		}
	}
	if err := json.Unmarshal(result.Rows[0][0], &explained); err != nil {
		return size, err
	}
	const plausible = 1e12
	rows := min(explained[0].Plan.Rows, plausible)
	if size.rows, size.bytes = int64(rows), int64(rows*explained[0].Plan.Width); len(s.Heaps) == 0 {
		return size, nil
	}
	return size, tx.QueryRow(ctx, `
		SELECT coalesce(sum(pg_table_size(heap)), 0)::bigint, coalesce(max(pg_relation_size(heap)), 0) / current_setting('block_size')::int
		FROM unnest($1::oid[]) heap`, s.Heaps).Scan(&size.bytes, &size.pages)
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

// sampleKeys returns the first key of each of up to n even ranges, in order.
func (e export) sampleKeys(ctx context.Context, tx pgx.Tx, s source, size extent, n int) ([][]string, error) {
	const pagesPerPart, leastPages, rowsPerPart = 40, 500, 400
	sample, rows := "", float64(size.rows)
	if len(s.Heaps) > 0 {
		share := min(1, float64(max(n*pagesPerPart, leastPages))/float64(max(size.pages, 1)))
		sample, rows = fmt.Sprintf("TABLESAMPLE SYSTEM (%g)", 100*share), rows*share
	}
	sample += fmt.Sprintf(" WHERE random() < %g", float64(n*rowsPerPart)/max(rows, 1)) // every row that is kept must be sorted
	key, names := list(s.Split), make([]string, len(s.Split))
	for i := range names {
		names[i] = "k" + strconv.Itoa(i)
	}
	result := e.query(ctx, tx, fmt.Sprintf(`
		SELECT DISTINCT ON (tile) %[1]s FROM (
			SELECT ntile(%[2]d) OVER (ORDER BY %[3]s), %[3]s FROM %[4]s %[5]s AND %[6]s IS DISTINCT FROM NULL
		) sample(tile, %[1]s) ORDER BY tile, %[1]s`, strings.Join(names, ", "), n, key, s.From, sample, s.Split[0].sql())).Read()
	starts := each(result.Rows, func(values [][]byte) []string {
		return each(values, func(value []byte) string { return string(value) })
	})
	return slices.CompactFunc(starts, slices.Equal), result.Err
}

// selection returns the query for the rows of p after the first skip, and the
// arguments that follow the spec's own.
func (e export) selection(s source, p part, skip int64) (sql string, args []string) {
	key, types := list(s.Split), each(s.Split, func(c column) string { return c.Type })
	if s.byPage() {
		key, types = "source.ctid", []string{"tid"}
	}
	sql = "SELECT " + list(s.Columns) + " FROM " + s.From + " WHERE true"
	bound := func(operator string, values []string) {
		if values == nil {
			return
		}
		places := make([]string, len(values))
		for i, value := range values {
			args = append(args, value)
			places[i] = fmt.Sprintf("$%d::%s", len(e.Args)+len(args), types[i])
		}
		sql += fmt.Sprintf(" AND (%s) %s (%s)", key, operator, strings.Join(places, ", "))
	}
	bound(">=", p.From)
	bound("<", p.To)
	if p.Nulls {
		sql += " AND " + key + " IS NOT DISTINCT FROM NULL" // IS NULL would look inside a composite value
	}
	if len(s.Heaps) > 1 {
		// A table that is attached later brings rows that the snapshot can see.
		oids := each(s.Heaps, func(oid uint32) string { return strconv.FormatUint(uint64(oid), 10) })
		sql += " AND source.tableoid = ANY('{" + strings.Join(oids, ",") + "}')"
	}
	if len(s.Order) > 0 {
		sql += " ORDER BY " + strings.Join(s.Order, ", ")
	}
	if skip > 0 {
		sql += fmt.Sprintf(" OFFSET %d", skip)
	}
	return sql, args
}
