package export

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"
)

// floats prints one size of float as Postgres does: with the fewest digits that
// lie strictly nearer to the value than to its neighbours.
type floats struct {
	size, mantissa int     // in bits
	least, limit   float64 // values from least and below limit have no exponent
}

var (
	float4 = floats{size: 32, mantissa: 24, least: float64(float32(1e-4)), limit: 1e6}
	float8 = floats{size: 64, mantissa: 53, least: 1e-4, limit: 1e15}
)

func (f *floats) append(dst []byte, v float64) []byte {
	switch size := math.Abs(v); {
	case size == 0x1p-12 && f.size == 32:
		return strconv.AppendFloat(dst, v, 'f', 11, f.size) // the one tie that Go's shortest form does not round to even
	case size >= f.least && size < f.limit || size == 0:
		return f.appendPlain(dst, v)
	case math.IsInf(v, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(v, -1):
		return append(dst, "-Infinity"...)
	case math.IsNaN(v):
		return append(dst, "NaN"...)
	}
	// Go also accepts digits that lie just halfway, such as 1e+23.
	text := strconv.AppendFloat(dst, v, 'e', -1, f.size)
	for {
		digits, count, exponent := decimal(text[len(dst):])
		if !f.halfway(v, digits, exponent) {
			return text
		}
		text = strconv.AppendFloat(dst, v, 'e', count, f.size)
	}
}

// powersOfFive goes as far as the decimal places of a float that has no exponent.
var powersOfFive = func() (powers [21]uint64) {
	powers[0] = 1
	for i := range powers[1:] {
		powers[i+1] = 5 * powers[i]
	}
	return powers
}()

// appendPlain prints with no exponent, faster than strconv can, since in this
// range 128 bits hold every product exactly.
func (f *floats) appendPlain(dst []byte, v float64) []byte {
	const stored, bias = 52, 1023
	raw := math.Float64bits(v)
	if raw<<(64-stored) == 0 { // zero, or a power of two, whose neighbours are not equally far
		return strconv.AppendFloat(dst, v, 'f', -1, f.size)
	}
	if v < 0 {
		dst = append(dst, '-')
	}
	// v is mantissa / 2^shift. At so many decimal places, its neighbours are between 1 and 10 units away.
	mantissa := (raw&(1<<stored-1) | 1<<stored) >> (uint(stored+1-f.mantissa) & 63)
	shift := bias + f.mantissa - 1 - int(raw<<1>>(stored+1))
	places := shift*1233>>12 + 1 // 1233 / 4096 is log10(2)
	five, point := powersOfFive[places], uint(shift-places+1)&63
	high, low := bits.Mul64(2*mantissa, five)
	// In those units v is digits + rest / 2^point, and halfway to a neighbour is five / 2^point.
	digits, rest := high<<((64-point)&63)|low>>point, low&(1<<point-1)
	top, bottom := digits+(rest+five)>>point, digits+uint64(int64(rest-five)>>point)
	digits += (rest + 1<<point>>1 - 1 + digits&1) >> point // to the nearest, or else the even one
	shorter := top / 10 * 10
	digits += (shorter - digits) & uint64(int64(bottom-shorter)>>63) // if it is above bottom, which no branch could predict

	whole := mantissa >> uint(shift)
	fraction := digits - whole*five<<(uint(places)&63)
	if dst = appendUint(dst, whole); fraction == 0 {
		return dst
	}
	middle, last := eightDigits(uint32(fraction/1e8%1e8)), eightDigits(uint32(fraction%1e8))
	dst = appendLast(append(dst, '.'), zeros|fraction/1e16<<56, max(places-16, 0))
	dst = appendLast(dst, middle, min(max(places-8, 0), 8))
	dst = appendLast(dst, last, min(places, 8))
	switch {
	case last != zeros:
		return dst[:len(dst)-endingZeros(last)]
	case middle != zeros:
		return dst[:len(dst)-8-endingZeros(middle)]
	}
	return dst[:len(dst)-16]
}

// decimal takes text such as -1.25e+07 apart, into digits × 10^exponent.
func decimal(text []byte) (digits uint64, count, exponent int) {
	e := bytes.IndexByte(text, 'e')
	for _, c := range text[:e] {
		if c >= '0' {
			digits, count = digits*10+uint64(c-'0'), count+1
		}
	}
	exponent, _ = strconv.Atoi(string(text[e+1:])) // we printed it
	return digits, count, exponent - count + 1
}

// halfway reports whether digits × 10^exponent, which rounds to v, lies midway to a
// neighbour. Being so close, it is enough that the odd factors of the two agree.
func (f *floats) halfway(v float64, digits uint64, exponent int) bool {
	if exponent < 0 {
		return false
	}
	fraction, _ := math.Frexp(math.Abs(v))
	twice, odd := uint64(math.Ldexp(fraction, f.mantissa+1)), digits>>bits.TrailingZeros64(digits)
	for ; exponent > 0 && odd <= twice; exponent-- {
		odd *= 5
	}
	return exponent == 0 && (odd == twice+1 || odd == twice-1)
}
