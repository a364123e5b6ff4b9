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
// If the server names no row, as for a foreign key, the COPY that failed is sent again
// in pieces, until one fails that has a single row.
func (c *copier) sift(ctx context.Context, tx pgx.Tx, count, room int, appendRows appender) (refused []step.Refusal, err error) {
	if c.insertOnly || c.deferrable || c.selfReferring {
		return nil, errors.ErrUnsupported
	}
	defer c.borrowBuffer()()
	const pieces = 6 // a failure costs as much as a few COPYs
	w, first, after := &c.row.wire, "SAVEPOINT sift;", c.env.Engine.Witness+"RELEASE sift; SAVEPOINT sift;"
	var accused *step.Refusal
	doubted := 0 // a row before this index is bad, but not known
	for from := 0; from < count && len(refused) <= room; {
		gap := (c.sifted + from + 1000) / (c.refused + len(refused) + 1)
		w.reset()
		w.sql, w.after, w.most = append(w.sql, first...), after, min(c.rowsPerCopy(gap/2), max(gap, 8))
		if from < doubted {
			w.most = (doubted - from + pieces - 1) / pieces
		}
		next := from
		if accused != nil {
			err, next = appendRows(from, accused.Index), accused.Index+1
			w.endCopy()
		}
		to := min(next+(gap/w.most+1)*w.most, count)
		if from < doubted {
			to = doubted
		}
		if err = errors.Join(err, appendRows(next, to)); err != nil {
			return nil, err
		}
		w.endCopy()
		stored, done, failure := w.send(ctx, tx.Conn().PgConn())

		reached, suspect := to, (*step.Refusal)(nil)
		if first, doubted = "", 0; failure != nil {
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
			reason := c.refusal(failure, reached)
			switch at := reached + c.stoppedAt(failure); {
			case !step.IsReject(reason):
				return nil, reason
			case end-reached == 1:
				suspect = &step.Refusal{Index: reached, Err: reason}
			case reached <= at && at < end:
				suspect = &step.Refusal{Index: at, Err: reason}
			default:
				doubted = end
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
