package export

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/step"
)

// reader yields the rows of a part. They have one order and cannot change,
// so its checkpoint is just how many it has read.
type reader struct {
	export export
	part   part

	source  source
	encoder *encoder
	tx      pgx.Tx
	rows    *stream // nil before the first Read
	count   int64
	origin  step.Origin
}

func (r *reader) Open(ctx context.Context, env *step.Env, from int64) error {
	at, err := r.export.moment(env.Engine.Stages)
	if err != nil {
		return err
	}
	r.source, r.encoder, r.count = at.Source, newEncoder(r.export.Spec, at.Source.Columns), from
	if err := r.export.planned().Set(env, r.part.Of); err != nil {
		return err
	}
	r.tx, err = r.export.enter(ctx, env, at)
	return err
}

// start sends the query under the context of Read, whose end abandons it.
func (r *reader) start(ctx context.Context) (err error) {
	const serial = "SET LOCAL max_parallel_workers_per_gather = 0;"
	var planning string
	switch {
	case r.source.byPage(): // every plan that is left gives rows as they lie
		planning = serial + "SET LOCAL synchronize_seqscans = off; SET LOCAL enable_indexscan = off; SET LOCAL enable_indexonlyscan = off"
	case r.part.Sorts:
		planning = serial + "SET LOCAL enable_indexscan = off"
	case len(r.source.Heaps) > 0 && len(r.export.Key) == 0: // by the index, even with no statistics
		planning = serial + "SET LOCAL enable_sort = off"
	}
	if _, err := r.tx.Exec(ctx, planning); err != nil {
		return err
	}
	sql, args := r.export.selection(r.source, r.part, r.count)
	r.rows, err = openStream(ctx, r.tx.Conn().PgConn(), sql, r.export.arguments(args), r.encoder.formats)
	return err
}

func (r *reader) Read(ctx context.Context) (messages, error) {
	if r.rows == nil {
		if err := r.start(ctx); err != nil {
			return nil, r.export.failed(err)
		}
	}
	next, err := r.rows.next(ctx)
	switch {
	case err == nil:
		r.origin.Raw = next
		r.count++
	case !errors.Is(err, step.ErrEnd):
		err = r.export.failed(err)
	}
	return next, err
}

func (r *reader) bundle(_ context.Context, most int) (messages, int) {
	if r.rows == nil {
		return nil, 0
	}
	rows, count := r.rows.arrived(most)
	r.count += int64(count)
	return rows, count
}

// encode is for the step's writer, which alone calls it.
func (r *reader) encode(dst []byte, rows *messages) (_ []byte, more bool, _ error) {
	dst = r.encoder.appendRow(dst, rows.take())
	return dst, len(*rows) > 0, nil
}

func (r *reader) Checkpoint() int64 {
	if r.rows != nil {
		r.rows.leaveChunk()
	}
	return r.count
}

func (r *reader) Progress() int64      { return min(r.count, r.part.Rows) }
func (r *reader) Origin() *step.Origin { return &r.origin }

func (r *reader) Close() error {
	if r.rows != nil {
		r.rows.close()
	}
	end(r.tx)
	return nil
}
