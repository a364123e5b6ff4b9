package step

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

// Stream is anything that can resume from a checkpoint of type C, which is
// stored as JSON (1 MiB at most). Its methods are never called concurrently.
type Stream[C any] interface {
	// Open positions the stream just after from. The zero C means the beginning.
	Open(ctx context.Context, env *Env, from C) error
	// Checkpoint is called once per chunk and covers everything handled so far.
	Checkpoint() C
	// Close is called on every path, once Open has succeeded.
	Close() error
}

// Reader yields items until it returns [ErrEnd], after which it is not called
// again. An item must stay valid until its chunk commits: see [Keep].
type Reader[T, C any] interface {
	Stream[C]
	Read(ctx context.Context) (T, error)
}

// Writer stores one chunk. tx also carries the checkpoint; the engine commits it.
// Write is never called with no items, and must not retain them. If it returns
// [Reject], what it wrote in tx is undone, and it must have changed nothing else.
// A chunk with such items, and the chunk after it, are written in several calls,
// unless the writer is a [Sifter].
type Writer[T, C any] interface {
	Stream[C]
	Write(ctx context.Context, tx pgx.Tx, items []T) error
}

// Located is implemented by readers that can say where they are. It gives
// rejects their position and raw bytes, and progress bars their percentage.
type Located interface {
	// Origin describes the record that Read last returned or rejected. The next
	// Read may change what it points to.
	Origin() *Origin
	// Progress is how much of the partition has been read, in the unit of its
	// part's size.
	Progress() int64
}

// Finisher is implemented by writers that have something to do at the end of
// the input, such as a footer. Finish is called before the last checkpoint is
// taken; after a crash it may be called again on a writer opened at that one.
type Finisher interface {
	Finish(ctx context.Context) error
}

// Sifter is implemented by writers that can leave out their bad items faster than
// the engine can search for them. Once Write has returned a [Reject], Sift is called
// in its place, until a chunk has no bad item.
type Sifter[T any] interface {
	// Sift writes items but for those that it returns, in order; it may stop once it
	// has found more than room. If it returns a Reject or [errors.ErrUnsupported],
	// what it wrote is undone, and the engine searches.
	Sift(ctx context.Context, tx pgx.Tx, items []T, room int) ([]Refusal, error)
}

// Refusal is an item that a [Sifter] left out, and why.
type Refusal struct {
	Index int
	Err   error
}

// Origin is where a record came from.
type Origin struct {
	Input    string // a file's location, or a table
	Unit     string // what Position counts, such as "byte"; empty if Input says it all
	Position int64
	Raw      []byte // the record as read, valid until its chunk commits
}

// None is the checkpoint of a stream that has no position.
type None struct{}

// Same is the processor that changes nothing.
func Same[T any](_ context.Context, item T) (T, error) { return item, nil }

// WriterFunc makes a Writer from a function whose only state is in tx.
func WriterFunc[T any](fn func(ctx context.Context, tx pgx.Tx, items []T) error) Writer[T, None] {
	return writerFunc[T](fn)
}

type writerFunc[T any] func(ctx context.Context, tx pgx.Tx, items []T) error

func (writerFunc[T]) Open(context.Context, *Env, None) error { return nil }
func (writerFunc[T]) Checkpoint() None                       { return None{} }
func (writerFunc[T]) Close() error                           { return nil }

func (w writerFunc[T]) Write(ctx context.Context, tx pgx.Tx, items []T) error {
	return w(ctx, tx, items)
}

// ReaderFunc makes a Reader from a function that returns the item after the
// position at, with its own position, or [ErrEnd]. The zero C is the beginning.
// With a [Reject] or [ErrFilter] it returns the position of the record that it drops.
func ReaderFunc[T, C any](next func(ctx context.Context, at C) (T, C, error)) Reader[T, C] {
	return &readerFunc[T, C]{next: next}
}

type readerFunc[T, C any] struct {
	next func(context.Context, C) (T, C, error)
	at   C
}

func (r *readerFunc[T, C]) Checkpoint() C { return r.at }
func (r *readerFunc[T, C]) Close() error  { return nil }

func (r *readerFunc[T, C]) Open(_ context.Context, _ *Env, from C) error {
	r.at = from
	return nil
}

func (r *readerFunc[T, C]) Read(ctx context.Context) (T, error) {
	item, at, err := r.next(ctx, r.at)
	if err == nil || IsReject(err) || errors.Is(err, ErrFilter) {
		r.at = at
	}
	return item, err
}
