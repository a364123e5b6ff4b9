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

// shortWord is Word for a text of one to seven bytes, with zeros after them.
func shortWord(text string) uint64 {
	n := uint(len(text))
	if n >= 4 {
		return halfWord(text) | halfWord(text[n-4:])<<(8*(n-4)&63)
	}
	return uint64(text[0]) | uint64(text[n/2])<<(8*(n/2)&63) | uint64(text[n-1])<<(8*(n-1)&63)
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
	for count < len(text) {
		var word uint64
		if rest := text[count:]; len(rest) >= 8 {
			word = Word(rest) ^ zeros
		} else {
			word = shortWord(rest) ^ zeros
		}
		if other := OverNine(word); other != 0 {
			found := bits.TrailingZeros64(other) >> 3 & 7
			return n*PowersOfTen[found] + decimal(word<<8<<(56-8*found)), count + found
		}
		n, count = n*1e8+decimal(word), count+8
	}
	return n, count
}
