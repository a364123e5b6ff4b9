package load

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// setZone has the server read times that name no zone in the one that the Spec names.
func (l *loader) setZone(ctx context.Context, tx pgx.Tx) (err error) {
	if l.TimeZone != "" {
		_, err = tx.Exec(ctx, `SELECT set_config('TimeZone', $1, true)`, l.TimeZone)
	}
	return flow.FromDB(err)
}

// readsInUTC reports whether t takes instants, and those that name no zone are in UTC.
func (l *loader) readsInUTC(ctx context.Context, db querier, t *table) (bool, error) {
	if !slices.ContainsFunc(t.columns, func(c column) bool { return c.kind == kindTimestampTZ }) {
		return false, nil
	}
	return value[bool](ctx, db, `SELECT lower(coalesce(nullif($1, ''), current_setting('TimeZone'))) IN ('utc', 'etc/utc', 'gmt')`, l.TimeZone)
}

// inUTC adds a Z, in scratch, to an ISO time that names no zone. The row can then go in the
// binary format, which the server reads twice as fast. Other zones' rules are the server's to know.
func inUTC(scratch *[]byte, text []byte) []byte {
	if len(text) < 19 || text[4] != '-' || text[13] != ':' || text[16] != ':' || !isDigit(text[18]) {
		return text
	}
	if rest := text[19:]; len(rest) > 0 {
		if digits, after := cutDigits(rest[1:]); rest[0] != '.' || len(digits) == 0 || len(after) > 0 {
			return text
		}
	}
	start := len(*scratch)
	*scratch = append(append(*scratch, text...), 'Z')
	return (*scratch)[start:]
}
