package step

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

// filler reads and processes records into chunks, outside any transaction.
type filler[I, O any] struct {
	*partitionRun
	read       func(context.Context) (I, error)
	process    func(context.Context, I) (O, error)
	bundle     func(context.Context, int) (O, int) // nil if there are to be none
	checkpoint func() (flow.JSON, error)
	located    Located // nil if the reader is not
	name       string  // of the input, if the reader does not say
	next       int64   // the number of the next record
}

// outcome is what became of one record.
type outcome[I, O any] struct {
	number     int64 // in the partition, from 0
	origin     *Origin
	in         I
	out        O
	err        error
	unreadable bool
	inPlace    int // retries spent
}

func (o *outcome[I, O]) failure() *recordError {
	return &recordError{err: o.err, first: o.number, last: o.number, inPlace: o.inPlace, origin: *o.origin}
}

func (o *outcome[I, O]) filtered() bool { return errors.Is(o.err, ErrFilter) && !isFatal(o.err) }

func (f *filler[I, O]) fill(c *chunk[O]) error {
	started := time.Now()
	c.reset(f.next)
	var watch stopwatch
	if f.hooks.BeforeChunk != nil {
		if err := f.hooks.BeforeChunk(c.ctx, f.env); err != nil {
			return err
		}
	}
	var err error
	if f.opts.Concurrency > 1 {
		err = f.fillConcurrently(c, &watch)
	} else {
		err = f.readChunk(c, &watch, func(o *outcome[I, O]) error {
			if !o.unreadable {
				watch.start()
				f.apply(c.ctx, o)
				watch.stop()
			}
			return f.settle(c, o)
		})
	}
	if errors.Is(err, errTooMany) {
		c.last = false
		return nil // committing it fails, and names the reject that is one too many
	}
	if err != nil {
		return err
	}
	if f.located != nil {
		c.progress = f.located.Progress()
	}
	c.fillTime, c.processTime = time.Since(started), watch.total()
	c.checkpoint, err = f.checkpoint()
	return err
}

// readChunk hands records to handle until c is full.
func (f *filler[I, O]) readChunk(c *chunk[O], watch *stopwatch, handle func(*outcome[I, O]) error) error {
	var due atomic.Bool
	defer time.AfterFunc(f.opts.ChunkTime, func() { due.Store(true) }).Stop()
	defer context.AfterFunc(c.ctx, func() { due.Store(true) })()
	replaying := f.next < f.replayEnd

	var o outcome[I, O]
	if f.located == nil {
		o.origin = &Origin{Input: f.name, Unit: "record"}
	}
	item := reflect.ValueOf(&o.in).Elem()
	items, room := 0, f.opts.ChunkBytes
	full := func() bool {
		if items >= stretchItems {
			room = max(room, f.opts.StretchBytes)
		}
		return replaying || items >= f.opts.ChunkItems || c.size() >= room || due.Load()
	}
	for {
		if c.stopped = f.stop.Err() != nil; c.stopped {
			return nil
		}
		if f.opts.Rate > 0 {
			if err := f.pace(c); err != nil || c.stopped {
				return err
			}
		}
		if f.bundle != nil && !replaying && f.calm.Load() {
			if records := f.addBundle(c, f.opts.ChunkItems-items, watch); records > 0 {
				if items += records; full() {
					return context.Cause(c.ctx)
				}
				continue
			}
		}
		o.in, o.err = f.read(c.ctx)
		if o.unreadable = o.err != nil; o.unreadable && errors.Is(o.err, ErrEnd) {
			c.last = true
			return nil
		}
		o.number, o.inPlace = f.next, 0
		if f.located != nil {
			o.origin = f.located.Origin()
		} else {
			o.origin.Position = f.next + 1
		}
		f.next++
		c.counts.Read++
		c.rawBytes += len(o.origin.Raw)
		if o.unreadable {
			c.rawBytes += rejectOverhead
		} else if items++; o.origin.Raw == nil {
			c.rawBytes += weigh(item)
		}
		if err := handle(&o); err != nil {
			return err
		}
		if full() {
			return context.Cause(c.ctx)
		}
	}
}

func (f *filler[I, O]) addBundle(c *chunk[O], most int, watch *stopwatch) int {
	watch.start()
	item, records := f.bundle(c.ctx, most)
	watch.stop()
	if records > 0 {
		c.items, c.bundled = append(c.items, item), true
		c.counts.Read += int64(records)
		f.next += int64(records)
	}
	return records
}

const stretchItems = 2000 // see Options.StretchBytes

// rejectOverhead makes records that cannot be read fill a chunk in the end, even
// if they have no bytes.
const rejectOverhead = 256

func (f *filler[I, O]) pace(c *chunk[O]) error {
	wait, err := f.pacer.delay(c.ctx)
	if err == nil {
		err = f.sleep(c.ctx, wait)
	}
	if c.stopped = errors.Is(err, ErrStopped); c.stopped {
		return nil
	}
	return err
}

// apply runs the processor, retrying in place for as long as it asks and may.
func (f *filler[I, O]) apply(ctx context.Context, o *outcome[I, O]) {
	for {
		if o.out, o.err = f.process(ctx, o.in); o.err == nil || o.err == ErrFilter { //nolint:errorlint // the common case, cheaply
			return
		}
		again, ok := errors.AsType[later](o.err)
		retry := f.retries[o.number] + o.inPlace + 1
		if !ok || retry > f.opts.MaxRetries {
			return
		}
		o.inPlace++
		if o.err = f.onRetry(ctx, retry, o.err); o.err == nil {
			o.err = f.sleep(ctx, again.wait)
		}
		if o.err != nil {
			return
		}
	}
}

// settle adds a record's outcome to c. An error discards the chunk.
func (f *filler[I, O]) settle(c *chunk[O], o *outcome[I, O]) error {
	switch {
	case o.err == nil:
		if len(c.items) == cap(c.items) {
			c.grow(f.opts.ChunkItems)
		}
		c.add(&o.out, o.number, o.origin)
		return nil
	case o.filtered():
		c.counts.Filtered++
		return nil
	case !f.setsAside(o.failure()):
		failure := o.failure()
		if o.unreadable && f.located != nil && !IsReject(o.err) {
			failure.origin = Origin{} // it is still that of the record before
		}
		return failure
	case o.unreadable:
		c.reject(*o.origin, "read", o.err)
	default:
		c.reject(withRaw(*o.origin, o.in), "process", o.err)
	}
	if len(c.rejects) > f.opts.MaxRejects {
		return errTooMany
	}
	return nil
}

// errTooMany ends the filling of a chunk that has more rejects than the whole step may.
var errTooMany = errors.New("too many rejects")

// fillConcurrently reads in order, processes in parallel and settles in order, so
// that the chunk is the one that a single goroutine would have made.
func (f *filler[I, O]) fillConcurrently(c *chunk[O], watch *stopwatch) error {
	var (
		outcomes []*outcome[I, O]
		running  sync.WaitGroup
		failed   atomic.Bool
	)
	defer running.Wait() // also if the reader panics
	slots := make(chan struct{}, f.opts.Concurrency)
	note := func(o *outcome[I, O]) {
		if o.err != nil && !o.filtered() && (f.opts.MaxRejects == 0 || !f.setsAside(o.failure())) {
			failed.Store(true)
		}
	}
	readErr := f.readChunk(c, watch, func(read *outcome[I, O]) error {
		o := new(*read)
		o.origin = new(*read.origin) // which the next Read changes
		outcomes = append(outcomes, o)
		if o.unreadable {
			note(o)
		} else {
			waiting := time.Now()
			slots <- struct{}{}
			watch.exact += time.Since(waiting)
			running.Go(func() {
				defer func() { <-slots }()
				o.err = flow.Guard(func() error { f.apply(c.ctx, o); return o.err })
				note(o)
			})
		}
		if failed.Load() {
			return errors.New("an earlier record failed") // which settle reports below
		}
		return nil
	})
	waiting := time.Now()
	running.Wait()
	watch.exact += time.Since(waiting)
	for _, o := range outcomes {
		if err := f.settle(c, o); err != nil {
			return err
		}
	}
	return readErr
}
