package file

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/windrow-batch/windrow/internal/bytemap"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// textWindowSize lets a window and its marks stay in the processor's cache.
const textWindowSize = 128 << 10

// textWindow is the part of an input that a parser is looking at. Bytes are
// marked a window at a time, which costs far less than a record at a time.
type textWindow struct {
	content io.ReadCloser
	mark    byte // is marked, as well as quotes and control characters

	buf   []byte
	marks bytemap.Map
	base  int64 // the offset of buf in the input
	pos   int   // buf[:pos] is done with
	ascii bool  // all of buf is
	eof   bool  // nothing follows buf
}

func newTextWindow(content io.ReadCloser, offset int64, buf []byte, mark byte) textWindow {
	w := textWindow{content: content, mark: mark, base: offset, buf: buf}
	w.marks.Fill(nil, mark, '"')
	return w
}

func (w *textWindow) offset() int64 { return w.base + int64(w.pos) }
func (w *textWindow) rest() []byte  { return w.buf[w.pos:] }

// more reads on, and marks the window anew.
func (w *textWindow) more(ctx context.Context, limit int) error {
	err := w.read(ctx, limit)
	w.ascii = w.marks.Fill(w.buf, w.mark, '"')
	return err
}

// read drops what is done with and fills the window. If the rest takes up most of
// it, the window grows, but to little more than limit.
func (w *textWindow) read(ctx context.Context, limit int) error {
	rest, into := w.rest(), w.buf[:0]
	if size := min(2*cap(into), limit+textWindowSize); len(rest) > cap(into)/2 && size > cap(into) {
		into = make([]byte, 0, size)
	}
	into = append(into, rest...)
	w.base, w.buf, w.pos = w.offset(), into, 0
	err := context.Cause(ctx)
	for err == nil && len(w.buf) < cap(w.buf) {
		var n int
		n, err = w.content.Read(w.buf[len(w.buf):cap(w.buf)])
		w.buf = w.buf[:len(w.buf)+n]
	}
	if w.eof = err == io.EOF; w.eof { //nolint:errorlint // a wrapped EOF is a failure
		return nil
	}
	return err
}

// skip passes over bytes that are in set. The rest is empty only at the end of the input.
func (w *textWindow) skip(ctx context.Context, set string) error {
	for {
		if w.pos = len(w.buf) - len(bytes.TrimLeft(w.rest(), set)); w.pos < len(w.buf) || w.eof {
			return nil
		}
		if err := w.more(ctx, 0); err != nil {
			return err
		}
	}
}

// windowReader is what the readers that work on a textWindow have in common.
type windowReader struct {
	textWindow
	size   int // of the window at first, up to textWindowSize
	limit  int // of a record
	origin step.Origin

	borrowed *[textWindowSize]byte // until Close, so nothing may point into the window after that
}

// spareWindows are used again, since making one costs more than reading a small file.
var spareWindows = sync.Pool{New: func() any { return new([textWindowSize]byte) }}

func (r *windowReader) open(ctx context.Context, env *step.Env, in Input, encoding string, offset int64, mark byte) error {
	content, err := openDecoded(ctx, env, in, encoding, offset)
	if err != nil {
		return err
	}
	r.borrowed, _ = spareWindows.Get().(*[textWindowSize]byte)
	r.textWindow = newTextWindow(content, offset, r.borrowed[:0:r.size], mark)
	r.limit = min(cmp.Or(env.Engine.Settings.MaxRecordBytes, DefaultMaxRecordBytes), 1<<30) // a Row counts in 32 bits
	r.origin = step.Origin{Input: env.Engine.Current(flow.Input(in)).Location, Unit: flow.UnitByte}
	if encoding != "" {
		r.origin.Unit = "decoded byte"
	}
	return nil
}

// keepHead keeps enough of a record that is over the limit to recognise it by.
func (r *windowReader) keepHead(ctx context.Context, text []byte) {
	r.origin.Raw = step.Keep(ctx, text[:min(len(text), r.limit, 1024)])
}

func (r *windowReader) Origin() *step.Origin { return &r.origin }

func (r *windowReader) Close() error {
	if r.borrowed != nil {
		spareWindows.Put(r.borrowed)
		r.borrowed, r.buf = nil, nil
	}
	return r.content.Close()
}

// openDecoded reads in as UTF-8, from an offset in the decoded text.
func openDecoded(ctx context.Context, env *step.Env, in Input, encoding string, offset int64) (io.ReadCloser, error) {
	if encoding == "" {
		return Open(ctx, env, in, offset)
	}
	charset, err := htmlindex.Get(encoding)
	if err != nil {
		return nil, step.Hint(fmt.Errorf("%q is not a known encoding", encoding),
			"give --encoding a name such as windows-1252, iso-8859-2, shift_jis or utf-16le")
	}
	content, err := Open(ctx, env, in, 0)
	if err != nil {
		return nil, err
	}
	decoded := transform.NewReader(content, unicode.BOMOverride(charset.NewDecoder()))
	for ; offset > 0 && err == nil; offset -= textWindowSize {
		if _, err = io.CopyN(io.Discard, decoded, min(offset, textWindowSize)); err == nil {
			err = context.Cause(ctx)
		}
	}
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure
		content.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{decoded, content}, nil
}
