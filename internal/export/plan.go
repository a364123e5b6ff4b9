package export

import (
	"context"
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
	sorts, err := scattered(ctx, tx, s)
	if err != nil {
		return nil, e.failed(err)
	}
	starts, err := e.cut(ctx, env, tx, s, size, sorts)
	if err != nil {
		return nil, e.failed(err)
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

// cut returns where each part starts, or nothing if there is to be one.
func (e export) cut(ctx context.Context, env *step.Env, tx pgx.Tx, s source, size extent, sorts bool) ([][]string, error) {
	wanted := partition.ForBytes(env, size.bytes)
	if len(s.Heaps) == 0 || len(e.Key) > 0 {
		wanted = min(wanted, env.Grid) // with no index, each part costs a read of the whole
	}
	if s.byPage() {
		return each(partition.Spans(size.pages, wanted), func(span partition.Span) []string { return []string{fmt.Sprintf("(%d,0)", span.Start)} }), nil
	}
	if len(s.Split) == 0 || wanted == 1 {
		return nil, nil
	}
	starts, err := e.sampleKeys(ctx, tx, s, size, wanted)
	if err != nil || len(starts) <= 2 || env.Engine.Settings.Partitions > 0 {
		return starts, err
	}
	rereads, err := e.rereads(ctx, tx, s, part{From: starts[1], To: starts[2]}, size)
	if err != nil || !rereads && !sorts {
		return starts, err
	}
	// Each part reads most of the pages, so there should be few: about one for each slot.
	const merged = 4
	return each(partition.Spans(int64(len(starts)), max(len(starts)/merged, 2)), func(span partition.Span) []string { return starts[span.Start] }), nil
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
