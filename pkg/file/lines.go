package file

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// DefaultMaxRecordBytes is the size above which a record is rejected, unless the
// run sets another limit.
const DefaultMaxRecordBytes = 64 << 20

// Line is one line of an input.
type Line struct {
	Bytes  []byte // without the line end; valid until its chunk commits
	Offset int64  // of its first byte in the unpacked input
	Open   bool   // the input ends with this line, and no line end follows it
}

// Offset is a reader's position: the next record is the first that begins at or
// after Byte.
type Offset struct {
	Byte int64 `json:"byte"`
}

// Lines reads the lines that begin in r. Lines end in LF or CRLF. A byte order
// mark is passed over, and so are lines that hold only white space.
func Lines(r Range) step.Reader[Line, Offset] { return &lineReader{span: r} }

const (
	readBuffer = 256 << 10
	// heldUnmeasured is how much of a line is held before it is known to be within the limit.
	heldUnmeasured = 2 << 20
)

var (
	byteOrderMark = []byte("\xef\xbb\xbf")
	spareReaders  = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readBuffer) }}
)

type lineReader struct {
	span    Range
	env     *step.Env
	limit   int
	content io.ReadCloser
	buf     *bufio.Reader
	at      int64 // of the next byte in buf
	midLine bool  // the bytes up to the next line end belong to an earlier record
	origin  step.Origin

	open    func(offset int64) (io.ReadCloser, error) // lasts longer than a chunk's context
	head    []byte                                    // of a line that overflows buf
	scout   io.ReadCloser                             // runs ahead to measure very long lines
	ahead   *bufio.Reader                             // of scout
	aheadAt int64
}

func (r *lineReader) Open(ctx context.Context, env *step.Env, from Offset) error {
	r.env, r.limit = env, cmp.Or(env.Engine.Settings.MaxRecordBytes, DefaultMaxRecordBytes)
	r.origin = step.Origin{Input: env.Engine.Current(flow.Input(r.span.Input)).Location, Unit: flow.UnitByte}
	r.open = func(offset int64) (io.ReadCloser, error) { return Open(ctx, env, r.span.Input, offset) }
	// The byte before the start says whether a line begins there.
	start := max(r.span.Start, from.Byte)
	r.midLine, r.at = start > 0, max(start-1, 0)
	content, err := r.open(r.at)
	if err != nil {
		return err
	}
	r.content, r.buf = content, spareReaders.Get().(*bufio.Reader) //nolint:errcheck // the pool holds nothing else
	r.buf.Reset(content)
	return nil
}

func (r *lineReader) Read(ctx context.Context) (Line, error) {
	for r.span.End == 0 || r.at < r.span.End {
		start := r.at
		text, err := r.slice()
		if len(text) == 0 && errors.Is(err, io.EOF) {
			break
		}
		long := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !errors.Is(err, io.EOF) && !long {
			return Line{}, err
		}
		if r.midLine {
			r.midLine = long
			continue
		}
		if start == 0 && bytes.HasPrefix(text, byteOrderMark) {
			start, text = int64(len(byteOrderMark)), text[len(byteOrderMark):]
		}
		r.origin.Position = start
		if long {
			text, err = r.readLong(ctx, start, text)
		} else {
			text, err = step.Keep(ctx, text), nil
		}
		if err != nil {
			return Line{}, err
		}
		text, ended := bytes.CutSuffix(text, []byte{'\n'})
		text = bytes.TrimSuffix(text, []byte{'\r'})
		if len(text) == 0 || text[0] <= ' ' && len(bytes.TrimLeft(text, " \t\r")) == 0 {
			continue
		}
		if len(text) > r.limit {
			return Line{}, r.tooLong(ctx, text)
		}
		r.origin.Raw = text
		return Line{Bytes: text, Offset: start, Open: !ended}, nil
	}
	return Line{}, step.ErrEnd
}

func (r *lineReader) slice() ([]byte, error) {
	text, err := r.buf.ReadSlice('\n')
	r.at += int64(len(text))
	return text, err
}

// readLong returns the whole of a line that begins with head and overflows the buffer.
// A very long one is measured first, so that one over the limit is never held.
func (r *lineReader) readLong(ctx context.Context, start int64, head []byte) ([]byte, error) {
	r.head = append(r.head[:0], head...)
	room, more := r.limit+len("\r\n"), true
	for more && len(r.head) <= min(room, heldUnmeasured) {
		piece, err := r.slice()
		if more = errors.Is(err, bufio.ErrBufferFull); err != nil && !errors.Is(err, io.EOF) && !more {
			return nil, err
		}
		r.head = append(r.head, piece...)
	}
	size := len(r.head)
	if more && size <= room {
		rest, err := r.measure(room - size)
		if err != nil {
			return nil, err
		}
		size += rest
	}
	if size > room {
		r.midLine = more
		return nil, r.tooLong(ctx, r.head)
	}
	text := append(step.Buffer(ctx, size), r.head...)[:size]
	r.at = start + int64(size)
	_, err := io.ReadFull(r.buf, text[len(r.head):])
	return text, err
}

// measure returns the length of the rest of the line, or any number above most. The scout
// only ever moves forward, so packed content is unpacked twice at worst.
func (r *lineReader) measure(most int) (length int, err error) {
	if r.scout == nil || r.span.Input.Packing == "" {
		scout, err := r.open(r.at)
		if err != nil {
			return 0, err
		}
		r.closeScout()
		r.scout, r.ahead, r.aheadAt = scout, bufio.NewReaderSize(scout, readBuffer), r.at
	}
	if _, err := io.CopyN(io.Discard, r.ahead, r.at-r.aheadAt); err != nil {
		return 0, err
	}
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull) && length <= most; {
		var piece []byte
		piece, err = r.ahead.ReadSlice('\n')
		length += len(piece)
	}
	r.aheadAt = r.at + int64(length)
	if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
		err = nil
	}
	return length, err
}

func (r *lineReader) closeScout() {
	if r.scout != nil {
		r.scout.Close()
		r.scout, r.ahead = nil, nil
	}
}

// tooLong rejects a record, keeping only enough of it to recognise it by.
func (r *lineReader) tooLong(ctx context.Context, head []byte) error {
	r.origin.Raw = step.Keep(ctx, head[:min(len(head), 1024)])
	return errTooLong(r.limit)
}

func errTooLong(limit int) error {
	return step.Reject(step.Hint(fmt.Errorf("the record is longer than the limit of %d bytes", limit),
		"raise --max-record-size if records really are that long"))
}

func (r *lineReader) Checkpoint() Offset {
	if r.midLine {
		return Offset{r.at + 1} // which Open steps back from
	}
	return Offset{r.at}
}

func (r *lineReader) Origin() *step.Origin { return &r.origin }
func (r *lineReader) Progress() int64      { return r.at - r.span.Start }

func (r *lineReader) Close() error {
	r.closeScout()
	r.buf.Reset(nil)
	spareReaders.Put(r.buf)
	content := r.content
	r.buf, r.content = nil, nil
	return content.Close()
}
