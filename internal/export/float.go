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
		return strconv.AppendFloat(dst, v, 'f', -1, f.size)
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
