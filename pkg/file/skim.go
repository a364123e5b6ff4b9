package file

import "bytes"

// Skimmer is implemented by [CSVInPlace], [Lines], [JSONArray] and a [Concat] of them, for [step.PipeBundles].
type Skimmer[T any] interface {
	// Skim offers take the next records, for as long as they are in memory and plainly
	// sound. Each is valid only during the call. The first that take declines stays unread.
	Skim(take func(T) bool)
}

func (r *csvReader) Skim(take func(*Row) bool) {
	p, stop := &r.parser, len(r.buf)
	if r.span.End > 0 {
		stop = int(min(int64(stop), r.span.End-r.base))
	}
	for r.pos < stop {
		end, next := p.parse(r.buf, r.marks, r.pos, r.eof)
		if next < 0 || next-r.pos > r.limit || p.fault != csvSound || p.count != len(p.fields) {
			return
		}
		text := r.buf[r.pos:end]
		if r.row.Offset = r.offset(); p.onlyDelimiters(text) || !r.ascii && !r.isText(text) || !take(&r.row) {
			return
		}
		r.pos = next
	}
}

func (r *lineReader) Skim(take func(Line) bool) {
	if r.midLine || r.at == 0 { // where there may be a byte order mark
		return
	}
	held, _ := r.buf.Peek(r.buf.Buffered())
	rest := held
	for r.span.End == 0 || r.at < r.span.End {
		end := bytes.IndexByte(rest, '\n')
		if end < 0 || end > r.limit || rest[0] <= ' ' || !take(Line{Bytes: bytes.TrimSuffix(rest[:end], []byte{'\r'}), Offset: r.at}) {
			break
		}
		rest, r.at = rest[end+1:], r.at+int64(end+1)
	}
	_, _ = r.buf.Discard(len(held) - len(rest)) // which cannot fail for what is held
}

func (r *arrayReader) Skim(take func(Line) bool) {
	text := scanner{doc: r.buf}
	for r.after > 0 {
		comma := text.space(r.pos)
		start := text.space(comma + 1)
		if text.peek(comma) != ',' || text.peek(start) != '{' {
			return
		}
		r.element = elementScanner{closers: r.element.closers[:0]}
		end, state := r.element.scan(r.buf, r.marks, start)
		if state != elementEnded || end-start > r.limit || !take(Line{Bytes: r.buf[start:end], Offset: r.base + int64(start)}) {
			return
		}
		r.pos, r.after = end, r.base+int64(end)
	}
}

func (c *concat[T, C]) Skim(take func(T) bool) {
	if current, ok := c.current.(Skimmer[T]); ok {
		current.Skim(take)
	}
}
