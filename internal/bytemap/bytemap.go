// Package bytemap finds the few bytes of a text that a parser must look at. They
// are marked in one pass with vector instructions, after which the next one is a
// shift and a count away, with no branch for the processor to guess wrong. Digits
// are read eight at a time, for the same reason.
package bytemap

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Map has one bit for each byte of a text, and the bit after the last is set.
type Map []byte

// Fill marks the bytes of text that are a, b or a control character, reusing m's
// memory. It reports whether all of text is ASCII.
func (m *Map) Fill(text []byte, a, b byte) (ascii bool) {
	const block, slack = 32, 16 // Next loads eight bytes at a time
	size := len(text)/8 + slack
	*m = slices.Grow((*m)[:0], size)[:size]
	if len(text) < block {
		var padded [block]byte // its zeros are control characters, which mark the end
		copy(padded[:], text)
		return !mark(*m, padded[:], a, b)
	}
	// The last block overlaps the one before it, which costs less than a copy.
	whole, rest := len(text)/block*block, len(text)%block
	last := (*m)[whole/8:]
	high := mark(last, text[len(text)-block:], a, b)
	high = mark(*m, text[:whole], a, b) || high
	binary.LittleEndian.PutUint64(last, (1<<block|uint64(binary.LittleEndian.Uint32(last)))>>(block-rest))
	return !high
}

// Next returns the index of the first marked byte from i on, or the length of the
// text if there is none. i must not be beyond that length.
func (m Map) Next(i int) int {
	for {
		if word := binary.LittleEndian.Uint64(m[i>>3:]) >> (i & 7); word != 0 {
			return i + bits.TrailingZeros64(word)
		}
		i = i&^7 + 64
	}
}

// Span is how many bytes From covers.
const Span = 56

// From returns a bit for each of the Span bytes from i on, the first lowest. i must
// not be beyond the length of the text.
func (m Map) From(i int) uint64 {
	return binary.LittleEndian.Uint64(m[i>>3:]) >> (i & 7) & (1<<Span - 1)
}

// markPortable is mark in Go, eight bytes at a time.
func markPortable(m, text []byte, a, b byte) (high bool) {
	const lows = 0x7f * ones
	nonzero := func(x uint64) uint64 { return x&lows + lows | x } // in the top bit of each byte
	var all uint64
	for i := range len(text) / 8 {
		x := binary.LittleEndian.Uint64(text[8*i:])
		all |= x
		found := ^(nonzero(x^ones*uint64(a)) & nonzero(x^ones*uint64(b)) & nonzero(x&(ones*0xe0))) & tops
		m[i] = byte(found >> 7 * 0x0102040810204080 >> 56) // gathers the eight bits
	}
	return all&tops != 0
}
