package load

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/file"
)

// rereader holds the start of an input in memory, since a survey opens it several times.
type rereader struct {
	flow.Source
	held    flow.Input
	whole   bool // nothing follows content
	content bytes.Buffer
}

// heldBytes is as much as detection looks at.
const heldBytes = 1 << 20

// describe is Describe, after which a small input need not be read again.
func (r *rereader) describe(ctx context.Context, location string) (flow.Input, error) {
	peeker, ok := r.Source.(flow.Peeker)
	if !ok {
		return r.Describe(ctx, location)
	}
	return peeker.Peek(ctx, location, func(in flow.Input, content []byte) {
		r.content.Reset()
		r.content.Write(content)
		r.held, r.whole = in, true
	})
}

func (r *rereader) Open(ctx context.Context, in flow.Input, offset int64) (io.ReadCloser, error) {
	if in != r.held {
		r.held = flow.Input{}
		r.content.Reset()
		r.content.Grow(int(min(in.Size, heldBytes)) + bytes.MinRead)
		content, err := r.Source.Open(ctx, in, 0)
		if err != nil {
			return nil, err
		}
		// One that is damaged is left to fail where it is read.
		if n, err := r.content.ReadFrom(io.LimitReader(content, heldBytes)); errors.Join(err, content.Close()) == nil {
			r.held, r.whole = in, n < heldBytes
		}
	}
	if in != r.held || !r.whole && offset > heldBytes {
		return r.Source.Open(ctx, in, offset)
	}
	held := &heldContent{head: r.content.Bytes()[min(offset, int64(r.content.Len())):]}
	if !r.whole {
		held.open = func() (io.ReadCloser, error) { return r.Source.Open(ctx, in, heldBytes) }
	}
	return held, nil
}

// heldContent opens what follows the start of an input only if it is read.
type heldContent struct {
	head []byte
	open func() (io.ReadCloser, error) // nil if nothing follows
	rest io.ReadCloser
}

// Head lets detection copy nothing.
func (h *heldContent) Head(n int) (_ []byte, ok bool) {
	return h.head[:min(n, len(h.head))], n <= len(h.head) || h.open == nil
}

func (h *heldContent) Read(b []byte) (n int, err error) {
	switch {
	case len(h.head) > 0:
		n = copy(b, h.head)
		h.head = h.head[n:]
		return n, nil
	case h.open == nil:
		return 0, io.EOF
	case h.rest == nil:
		if h.rest, err = h.open(); err != nil {
			return 0, err
		}
	}
	return h.rest.Read(b)
}

func (h *heldContent) Close() error {
	if h.rest == nil {
		return nil
	}
	return h.rest.Close()
}

// lacksCommas reports whether it is plain that no value of a CSV source holds a comma.
func (r *rereader) lacksCommas(s *source) bool {
	sign := byte(',')
	if s.Dialect.Delimiter == ',' {
		sign = '"'
	}
	return s.Format == file.FormatCSV && s.Dialect.Encoding == "" && r.held == flow.Input(s.Input) && r.whole &&
		bytes.IndexByte(r.content.Bytes()[min(s.Dialect.Start, int64(r.content.Len())):], sign) < 0
}
