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

// fourDigits holds the text of each number below 10,000, with leading zeros.
// Working it out would be a long chain of steps that each wait for the last.
var fourDigits = func() (texts [10_000]uint32) {
	for n := range uint32(len(texts)) {
		texts[n] = n/1000 | n/100%10<<8 | n/10%10<<16 | n%10<<24 | zeros>>32
	}
	return texts
}()

// eightDigits is the text of a number below 10^8, with leading zeros.
func eightDigits(n uint32) uint64 {
	return uint64(fourDigits[n/10_000]) | uint64(fourDigits[n%10_000])<<32
}

// appendWord appends the first n bytes of word, and may write over the room after them.
func appendWord(dst []byte, word uint64, n int) []byte {
	return words.AppendUint64(dst, word)[:len(dst)+n]
}

// appendLast appends the last n of eight digits.
func appendLast(dst []byte, digits uint64, n int) []byte {
	return appendWord(dst, digits>>(uint(8-n)*8), n)
}

// endingZeros counts those of eight digits.
func endingZeros(digits uint64) int { return bits.LeadingZeros64(digits^zeros) / 8 }

func append4(dst []byte, n uint32) []byte { return words.AppendUint32(dst, fourDigits[n]) }

func appendUint(dst []byte, n uint64) []byte {
	if n < 10 {
		return append(dst, '0'+byte(n))
	}
	if n >= 1e8 {
		return appendWord(appendUint(dst, n/1e8), eightDigits(uint32(n%1e8)), 8)
	}
	text := eightDigits(uint32(n))
	leading := bits.TrailingZeros64(text^zeros|1<<56) / 8
	return appendWord(dst, text>>(8*leading&63), 8-leading)
}
