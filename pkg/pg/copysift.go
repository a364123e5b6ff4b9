package pg

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// sift is [step.Sifter] for count rows, at about one round trip for each bad one.
//
// Rows go in short COPYs, each followed by a savepoint, so that a failure undoes only
// a few. The server names the row at which it stopped. The next trip writes those
// before it again, which proves that it alone is to blame, and goes on after it.
func (c *copier) sift(ctx context.Context, tx pgx.Tx, count, room int, appendRows appender) (refused []step.Refusal, err error) {
	if c.insertOnly || c.deferrable || c.selfReferring {
		return nil, errors.ErrUnsupported
	}
	defer c.borrowBuffer()()
	w, first := &c.row.wire, "SAVEPOINT sift;"
	var accused *step.Refusal
	for from := 0; from < count && len(refused) <= room; {
		gap := (c.sifted + from + 1000) / (c.refused + len(refused) + 1)
		w.reset()
		w.sql, w.after, w.most = append(w.sql, first...), "RELEASE sift; SAVEPOINT sift;", min(c.rowsPerCopy(gap/2), max(gap, 8))
		next := from
		if accused != nil {
			err, next = appendRows(from, accused.Index), accused.Index+1
			w.endCopy()
		}
		to := min(next+(gap/w.most+1)*w.most, count)
		if err = errors.Join(err, appendRows(next, to)); err != nil {
			return nil, err
		}
		w.endCopy()
		stored, done, failure := w.send(ctx, tx.Conn().PgConn())

		reached, suspect := to, (*step.Refusal)(nil)
		if first = ""; failure != nil {
			if done == len(w.starts) {
				return nil, c.refusal(failure, from)
			}
			end := to
			if reached = w.starts[done]; reached < next {
				end = next - 1
			}
			if done+1 < len(w.starts) {
				end = min(end, w.starts[done+1])
			}
			suspect = &step.Refusal{Index: reached + c.stoppedAt(failure), Err: c.refusal(failure, reached)}
			if !step.IsReject(suspect.Err) || suspect.Index < reached || suspect.Index >= end {
				return nil, suspect.Err
			}
			first = "ROLLBACK TO sift;"
		}
		if accused != nil && reached >= next {
			refused, stored = append(refused, *accused), stored+1
		}
		if stored < int64(reached-from) {
			return nil, c.dropped()
		}
		from, accused = reached, suspect
	}
	if _, err := tx.Exec(ctx, first+"RELEASE sift"); err != nil {
		return nil, flow.FromDB(err)
	}
	c.sifted, c.refused = c.sifted+count, c.refused+len(refused)
	return refused, c.pin(ctx, tx)
}
