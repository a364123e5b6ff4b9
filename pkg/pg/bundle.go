package pg

import "context"

// Bundle makes one [Encoded] of many rows, for [step.PipeBundles]. The zero value is empty.
type Bundle struct {
	buf     []byte
	rows    int
	encoder *Encoder
	isText  bool
}

// bundleBytes keeps a bundle in the processor's cache, and its rows too few to overflow their count.
const bundleBytes = 32 << 10

// Add encodes a row as [Encoder.Encode] does. It declines one that is bad or cannot
// join those before it, and any once b is full.
func (b *Bundle) Add(ctx context.Context, e *Encoder, texts [][]byte, review *Review) bool {
	if len(b.buf) >= bundleBytes || b.rows > 0 && e != b.encoder || e.copier.insertOnly {
		return false
	}
	buf, isText, err := e.appendRow(ctx, b.buf, texts, review)
	switch {
	case err != nil || b.rows > 0 && isText != b.isText:
		return false
	case b.rows == 0:
		b.encoder, b.isText = e, isText
	}
	b.buf, b.rows = buf, b.rows+1
	return true
}

// Len is the number of rows in b.
func (b *Bundle) Len() int { return b.rows }

// Take empties b, which must hold a row.
func (b *Bundle) Take(ctx context.Context) Encoded {
	rows := keep(ctx, b.buf, b.rows, b.isText)
	b.buf, b.rows = b.buf[:0], 0
	return rows
}
