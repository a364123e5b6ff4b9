package file

import (
	"bytes"
	"context"
	"fmt"

	"github.com/windrow-batch/windrow/pkg/step"
)

// JSONArray reads the elements of the one JSON array that in holds, each as it was
// written. It finds only where they end: as with [Lines], checking one is left to
// the processor. An array that is cut short, or in which the end of an element
// cannot be told, fails the read. An array cannot be split, but it resumes.
func JSONArray(in Input) step.Reader[Line, Offset] {
	return &arrayReader{in: in, windowReader: windowReader{size: textWindowSize}}
}

const jsonWhiteSpace = " \t\r\n"

type arrayReader struct {
	windowReader
	in      Input
	after   int64 // the end of the last element, or 0 before the first
	element elementScanner
}

func (r *arrayReader) Open(ctx context.Context, env *step.Env, from Offset) error {
	r.after = from.Byte
	return r.open(ctx, env, r.in, "", from.Byte, '\\')
}

func (r *arrayReader) Read(ctx context.Context) (Line, error) {
	if err := r.findElement(ctx); err != nil {
		return Line{}, err
	}
	start, long := r.offset(), false
	r.origin.Position = start
	r.element = elementScanner{closers: r.element.closers[:0]}
	for i := r.pos; ; {
		end, state := r.element.scan(r.buf, r.marks, i)
		if !long && end-r.pos > r.limit {
			r.keepHead(ctx, r.rest())
			long = true
		}
		switch {
		case state == elementBroken:
			r.pos = end
			return Line{}, r.unexpected(fmt.Sprintf("the rest of the element at byte %d", start))
		case state == elementEnded:
			text := r.buf[r.pos:end]
			r.pos, r.after = end, r.base+int64(end)
			if long {
				return Line{}, errTooLong(r.limit)
			}
			r.origin.Raw = step.Keep(ctx, text)
			return Line{Bytes: r.origin.Raw, Offset: start}, nil
		case r.eof:
			return Line{}, r.cutShort()
		case long:
			r.pos = end
		}
		i = end - r.pos
		if err := r.more(ctx, r.limit); err != nil {
			return Line{}, err
		}
	}
}

// findElement moves past the bracket or comma before the next element.
func (r *arrayReader) findElement(ctx context.Context) error {
	first := r.after == 0
	if first {
		if err := r.more(ctx, 0); err != nil {
			return err
		}
		if bytes.HasPrefix(r.rest(), byteOrderMark) {
			r.pos += len(byteOrderMark)
		}
	}
	c, err := r.peek(ctx)
	switch {
	case err != nil:
		return err
	case first && c != '[':
		return r.unexpected("the opening bracket")
	case c == ']':
		return r.finish(ctx)
	case !first && c != ',':
		return r.unexpected("a comma or the closing bracket")
	}
	r.pos++
	switch c, err = r.peek(ctx); {
	case err != nil:
		return err
	case first && c == ']':
		return r.finish(ctx)
	case c == ']' || c == '}' || c == ',':
		return r.unexpected("an element")
	}
	return nil
}

// peek returns the next byte that is not white space, which there must be.
func (r *arrayReader) peek(ctx context.Context) (byte, error) {
	if r.pos == len(r.buf) || r.buf[r.pos] <= ' ' {
		if err := r.skip(ctx, jsonWhiteSpace); err != nil {
			return 0, err
		}
		if r.pos == len(r.buf) {
			return 0, r.cutShort()
		}
	}
	return r.buf[r.pos], nil
}

// finish reads from the closing bracket to the end, which also verifies the
// checksum of a packed input.
func (r *arrayReader) finish(ctx context.Context) error {
	r.pos++
	if err := r.skip(ctx, jsonWhiteSpace); err != nil {
		return err
	}
	if r.pos < len(r.buf) {
		return r.unexpected("the end of the file")
	}
	return step.ErrEnd
}

func (r *arrayReader) unexpected(want string) error {
	return step.Hint(fmt.Errorf("%s is not a JSON array: %q at byte %d, in place of %s", r.origin.Input, r.rest()[:1], r.offset(), want),
		"mend the file there; the elements after that place cannot be told apart")
}

func (r *arrayReader) cutShort() error {
	return step.Hint(fmt.Errorf("%s: %w: the array is not closed after byte %d", r.origin.Input, ErrCutShort, r.after),
		"download or write the file again, or close the quote or bracket that was left open")
}

func (r *arrayReader) Checkpoint() Offset { return Offset{r.after} }
func (r *arrayReader) Progress() int64    { return r.offset() }
