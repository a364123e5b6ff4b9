package export

import (
	"encoding/binary"
	"math/bits"
)

// Text is built eight bytes at a time, in words whose lowest byte comes first.
var words = binary.LittleEndian

const (
	eachByte = 0x0101010101010101
	zeros    = '0' * eachByte
)

// pairDigits turns the numbers below 100 in each 16 bits of pairs into two digits each.
func pairDigits(pairs uint64) uint64 {
	tens := pairs * 103 >> 10 & 0x000F000F000F000F
	return tens | (pairs-tens*10)<<8 | zeros
}

// eightDigits is the text of a number below 10^8, with leading zeros.
func eightDigits(n uint64) uint64 {
	halves := n/10_000 | n%10_000<<32
	hundreds := halves * 10486 >> 20 & 0x0000007F0000007F
	return pairDigits(hundreds | (halves-hundreds*100)<<16)
}

// appendWord appends the first n bytes of word, and may write over the room after them.
func appendWord(dst []byte, word uint64, n int) []byte {
	return words.AppendUint64(dst, word)[:len(dst)+n]
}

func append4(dst []byte, n uint64) []byte {
	return words.AppendUint32(dst, uint32(pairDigits(n/100|n%100<<16)))
}

func appendUint(dst []byte, n uint64) []byte {
	if n >= 1e8 {
		return appendWord(appendUint(dst, n/1e8), eightDigits(n%1e8), 8)
	}
	text := eightDigits(n)
	leading := bits.TrailingZeros64(text^zeros|1<<56) / 8
	return appendWord(dst, text>>(8*leading&63), 8-leading)
}

func appendInt(dst []byte, n int64) []byte {
	if n < 0 {
		return appendUint(append(dst, '-'), -uint64(n))
	}
	return appendUint(dst, uint64(n))
}

// literal is fixed text, which is appended with no call to copy it if it is short.
type literal struct {
	text string
	head [16]byte
}

func newLiteral(text string) *literal {
	l := &literal{text: text}
	copy(l.head[:], text)
	return l
}

func (l *literal) append(dst []byte) []byte {
	if room := dst[len(dst):cap(dst)]; len(room) >= len(l.head) && len(l.text) <= len(l.head) {
		*(*[16]byte)(room) = l.head
		return dst[:len(dst)+len(l.text)]
	}
	return append(dst, l.text...)
}
