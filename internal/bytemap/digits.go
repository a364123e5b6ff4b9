package bytemap

import "math/bits"

const (
	ones  = 0x0101010101010101
	tops  = 0x80 * ones
	zeros = '0' * ones
)

// Word returns the first eight bytes of text, the first of them lowest.
func Word(text string) uint64 {
	_ = text[7]
	return uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24 |
		uint64(text[4])<<32 | uint64(text[5])<<40 | uint64(text[6])<<48 | uint64(text[7])<<56
}

func halfWord(text string) uint64 {
	_ = text[3]
	return uint64(uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24)
}

// OverNine is 0 if no byte of word is over nine. Otherwise its lowest bit lies in the first that is.
func OverNine(word uint64) uint64 { return (word + 0x76*ones | word) & tops }

// NotDigits is OverNine for a word of text.
func NotDigits(word uint64) uint64 { return OverNine(word ^ zeros) }

// decimal is the number whose digits are the bytes of word, the lowest byte leading.
func decimal(word uint64) uint64 {
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32
}

// PowersOfTen holds those that fit.
var PowersOfTen = [20]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}

// Digits continues the number n with the digits that text begins with, eight at a
// time, and says how many there were. More than 19 in all may overflow.
func Digits(n uint64, text string) (_ uint64, count int) {
	for ; ; count += 8 {
		var word uint64 // with zeros after the text's end
		switch left := uint(len(text) - count); {
		case left >= 8:
			word = Word(text[count:])
		case len(text) >= 8:
			word = Word(text[len(text)-8:]) >> 8 >> ((56 - 8*left) & 63)
		case left >= 4:
			word = halfWord(text) | halfWord(text[len(text)-4:])<<((8*left-32)&63)
		case left > 0:
			word = uint64(text[0]) | uint64(text[left/2])<<(left/2*8&63) | uint64(text[left-1])<<((8*left-8)&63)
		}
		if other := NotDigits(word); other != 0 {
			found := bits.TrailingZeros64(other) >> 3 & 7
			return n*PowersOfTen[found] + decimal((word^zeros)<<8<<(56-8*found)), count + found
		}
		n = n*1e8 + decimal(word^zeros)
	}
}
