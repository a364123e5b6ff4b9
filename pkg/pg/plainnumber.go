package pg

import (
	"encoding/binary"
	"math"
	mathbits "math/bits"
	"strconv"
	"strings"

	"github.com/windrow-batch/windrow/internal/bytemap"
)

func cutMinus(text string) (_ string, negative bool) {
	if text != "" && text[0] == '-' {
		return text[1:], true
	}
	return text, false
}

func plainInteger(text string) (int64, bool) {
	text, negative := cutMinus(text)
	n, count := bytemap.Digits(0, text)
	ok := count > 0 && count == len(text) && count <= 19 && n <= math.MaxInt64
	if negative {
		n = -n
	}
	return int64(n), ok
}

// readDecimal reads the number with no sign that text begins with: all its digits, if there
// are at most 19; how many come before and after the point; and its length. It is not
// ok if it has no digit, or ends in a point.
func readDecimal(text string) (mantissa uint64, whole, places, length int, ok bool) {
	if mantissa, whole = bytemap.Digits(0, text); whole == len(text) || text[whole] != '.' {
		return mantissa, whole, 0, whole, whole > 0
	}
	mantissa, places = bytemap.Digits(mantissa, text[whole+1:])
	return mantissa, whole, places, whole + 1 + places, places > 0
}

func plainFloat(text string, bits, limit int) (f float64, ok bool) {
	unsigned, negative := cutMinus(text)
	mantissa, whole, places, length, ok := readDecimal(unsigned)
	switch exponent := unsigned[length:]; {
	case !ok || places > limit:
		return 0, false
	case exponent != "" || whole+places > 19 || bits == 32 && (mantissa != 0 && (mantissa >= 1<<24 || places > 10)):
		return anyFloat(text, exponent, bits)
	case mantissa == 0:
	case bits == 32: // both numbers are exact, so the division rounds once, and correctly
		f = float64(float32(mantissa) / float32(bytemap.PowersOfTen[places]))
	default:
		f = quotient(mantissa, bytemap.PowersOfTen[places])
	}
	if negative {
		f = -f
	}
	return f, true
}

// anyFloat reads a decimal number that is followed by exponent, which may be empty.
func anyFloat(text, exponent string, bits int) (float64, bool) {
	if exponent != "" {
		power := strings.TrimLeft(exponent[1:], "+-")
		if _, count := bytemap.Digits(0, power); exponent[0]|0x20 != 'e' || count != len(power) || count > 3 {
			return 0, false
		}
	}
	// The server refuses some of what is too small to keep its precision.
	least := 0x1p-1021
	if bits == 32 {
		least = 0x1p-125
	}
	f, err := strconv.ParseFloat(text, bits)
	return f, err == nil && math.Abs(f) >= least && len(text) <= 100
}

// quotient is n / divisor, correctly rounded. Floats are mostly written with 16 or 17
// digits, which are too many for a division of floats, and take strconv twice as long.
func quotient(n, divisor uint64) float64 {
	up, down := mathbits.LeadingZeros64(n)&63, mathbits.LeadingZeros64(divisor)&63
	n, divisor = n<<up, divisor<<down
	q, remainder := mathbits.Div64(n>>2, n<<62, divisor) // 62 or 63 bits
	if remainder != 0 {
		q |= 1 // so that what is only nearly half way is not rounded as if it were
	}
	return float64(int64(q)) * math.Float64frombits(uint64(1023+down-up-62)<<52)
}

// appendNumeric writes groups of four digits, counted outwards from the point. The
// server drops those that are 0 at either end.
func appendNumeric(dst []byte, text string, limit int) (_ []byte, ok bool) {
	text, negative := cutMinus(text)
	mantissa, whole, places, length, ok := readDecimal(text)
	if !ok || length != len(text) || length > 1000 || places > limit {
		return dst, false
	}
	var sign uint64
	if negative {
		sign = 0x4000
	}
	before, after := (whole+3)>>2, (places+3)>>2
	groups := before + after
	dst = appendLength(dst, 8+2*groups)
	dst = binary.BigEndian.AppendUint64(dst, uint64(groups)<<48|uint64(uint16(before-1))<<32|sign<<16|uint64(places))
	if groups <= 4 { // all at once, from the mantissa
		mantissa *= bytemap.PowersOfTen[-places&3]
		high, low := mantissa/1e8, mantissa%1e8
		all := high/1e4<<48 | high%1e4<<32 | low/1e4<<16 | low%1e4
		return binary.BigEndian.AppendUint64(dst, all<<((64-16*groups)&63))[:len(dst)+2*groups], true
	}
	for digits, size := text[:whole], whole-4*(before-1); digits != ""; digits, size = digits[size:], 4 {
		group, _ := bytemap.Digits(0, digits[:size])
		dst = binary.BigEndian.AppendUint16(dst, uint16(group))
	}
	for digits := text[length-places:]; digits != ""; {
		group, size := bytemap.Digits(0, digits[:min(4, len(digits))])
		dst, digits = binary.BigEndian.AppendUint16(dst, uint16(group*bytemap.PowersOfTen[4-size])), digits[size:]
	}
	return dst, true
}
