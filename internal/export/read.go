package export

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/pkg/step"
)

// reader yields the rows of a part as finished lines. They have one order and
// cannot change, so its checkpoint is just how many it has read.
type reader struct {
	export export
	part   part

	source  source
	encoder *encoder
	tx      pgx.Tx
	rows    *pgconn.ResultReader // nil before the first Read
	count   int64
	origin  step.Origin
	line    []byte
	room    []byte // what is left of the chunk's memory that line is in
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
func (r *reader) start(ctx context.Context) error {
	const serial = "SET LOCAL max_parallel_workers_per_gather = 0;"
	var planning string
	switch {
	case r.source.byPage(): // every plan that is left gives rows as they lie
		planning = serial + "SET LOCAL synchronize_seqscans = off; SET LOCAL enable_indexscan = off; SET LOCAL enable_indexonlyscan = off"
	case len(r.source.Heaps) > 0 && len(r.export.Key) == 0: // by the index, even with no statistics
		planning = serial + "SET LOCAL enable_sort = off"
	}
	if _, err := r.tx.Exec(ctx, planning); err != nil {
		return err
	}
	sql, args := r.export.selection(r.source, r.part, r.count)
	r.rows = r.export.query(ctx, r.tx, sql, args, r.encoder.formats)
	return nil
}

func (r *reader) Read(ctx context.Context) ([]byte, error) {
	if r.rows == nil {
		if err := r.start(ctx); err != nil {
			return nil, r.export.failed(err)
		}
	}
	if !r.rows.NextRow() {
		if _, err := r.rows.Close(); err != nil {
			return nil, r.export.failed(err)
		}
		return nil, step.ErrEnd
	}
	r.count++
	if cap(r.room) <= len(r.line) {
		r.room = step.Buffer(ctx, 32<<10) // a line that outgrows it moves to the heap
	}
	r.line = r.encoder.appendRow(r.room, r.rows.Values())
	r.room = r.line[len(r.line):]
	return slices.Clip(r.line), nil
}

func (r *reader) Checkpoint() int64 {
	r.room = nil // it is recycled with the chunk that ends here
	return r.count
}

func (r *reader) Progress() int64 { return min(r.count, r.part.Rows) }
func (r *reader) Origin() *step.Origin {
	r.origin.Raw = r.line
	return &r.origin
}

func (r *reader) Close() error {
	if r.rows != nil {
		_, _ = r.rows.Close() // Read has reported any error that matters
	}
	end(r.tx)
	return nil
}
