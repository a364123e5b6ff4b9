package pg

import (
	"encoding/binary"
	"math"
	mathbits "math/bits"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// appendPlain appends text as a field of COPY's binary format. It takes only the
// forms that every server reads alike, whatever its settings; for the rest, valid
// or not, ok is false and the server must be given the text. Lengths, precisions
// and domain constraints are the server's to apply in both formats.
func appendPlain(dst []byte, oid uint32, text string) (_ []byte, ok bool) {
	switch oid {
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.JSONOID:
		return append(appendLength(dst, len(text)), text...), true
	case pgtype.JSONBOID:
		const version = 1
		return append(append(appendLength(dst, 1+len(text)), version), text...), true
	case pgtype.Int8OID, pgtype.Int4OID, pgtype.Int2OID:
		if n, ok := plainInteger(text); ok {
			return appendInteger(dst, oid, n)
		}
	case pgtype.Float8OID:
		f, ok := plainFloat(text, 64)
		return append8(dst, math.Float64bits(f)), ok
	case pgtype.Float4OID:
		f, ok := plainFloat(text, 32)
		return append4(dst, math.Float32bits(float32(f))), ok
	case pgtype.NumericOID:
		return appendNumeric(dst, text)
	case pgtype.BoolOID:
		switch text {
		case "t", "true", "T", "True", "TRUE", "1", "y", "Y", "yes", "Yes", "YES":
			return append(dst, 0, 0, 0, 1, 1), true
		case "f", "false", "F", "False", "FALSE", "0", "n", "N", "no", "No", "NO":
			return append(dst, 0, 0, 0, 1, 0), true
		}
	case pgtype.DateOID:
		days, ok := plainDate(text)
		return append4(dst, uint32(days)), ok
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		micros, ok := plainTimestamp(text, oid == pgtype.TimestamptzOID)
		return append8(dst, uint64(micros)), ok
	case pgtype.UUIDOID:
		return appendUUID(dst, text)
	}
	return dst, false
}

func appendLength(dst []byte, n int) []byte { return binary.BigEndian.AppendUint32(dst, uint32(n)) }
func append4(dst []byte, v uint32) []byte   { return binary.BigEndian.AppendUint64(dst, 4<<32|uint64(v)) }
func append8(dst []byte, v uint64) []byte {
	return binary.BigEndian.AppendUint64(appendLength(dst, 8), v)
}

// appendInteger appends n if oid is an integer type that can hold it.
func appendInteger(dst []byte, oid uint32, n int64) (_ []byte, ok bool) {
	switch {
	case oid == pgtype.Int8OID:
		return append8(dst, uint64(n)), true
	case oid == pgtype.Int4OID && n == int64(int32(n)):
		return append4(dst, uint32(n)), true
	case oid == pgtype.Int2OID && n == int64(int16(n)):
		return append(dst, 0, 0, 0, 2, byte(n>>8), byte(n)), true
	}
	return dst, false
}

// digits continues the number n with the digits that text begins with, and says
// how many there were. More than 19 in all may overflow.
func digits(n uint64, text string) (_ uint64, count int) {
	for ; count < len(text) && text[count]-'0' <= 9; count++ {
		n = n*10 + uint64(text[count]-'0')
	}
	return n, count
}

func plainInteger(text string) (int64, bool) {
	text, negative := strings.CutPrefix(text, "-")
	n, count := digits(0, text)
	if count == 0 || count != len(text) || count > 19 || n > math.MaxInt64 {
		return 0, false
	}
	if negative {
		return -int64(n), true
	}
	return int64(n), true
}

// decimal is the number that a text begins with.
type decimal struct {
	negative        bool
	whole, fraction string
	mantissa        uint64 // all the digits, if there are at most 19
}

func (d *decimal) parse(text string) (rest string, ok bool) {
	text, d.negative = strings.CutPrefix(text, "-")
	var count int
	d.mantissa, count = digits(0, text)
	if d.whole, text = text[:count], text[count:]; text != "" && text[0] == '.' {
		d.mantissa, count = digits(d.mantissa, text[1:])
		d.fraction, text = text[1:1+count], text[1+count:]
	}
	return text, len(d.whole)+len(d.fraction) > 0
}

func plainFloat(text string, bits int) (float64, bool) {
	var d decimal
	rest, ok := d.parse(text)
	if !ok {
		return 0, false
	}
	if size := len(d.whole) + len(d.fraction); rest == "" && size <= 15 && (bits == 64 || d.mantissa == 0) {
		// Both numbers are exact, so the division rounds once, and correctly.
		f := float64(d.mantissa) / math.Pow10(len(d.fraction))
		if d.negative {
			f = -f
		}
		return f, true
	}
	if size := len(d.whole) + len(d.fraction); rest == "" && size <= 19 && bits == 64 && d.mantissa != 0 {
		f := quotient(d.mantissa, len(d.fraction))
		if d.negative {
			f = -f
		}
		return f, true
	}
	if rest != "" {
		exponent := strings.TrimLeft(rest[1:], "+-")
		if _, count := digits(0, exponent); rest[0]|0x20 != 'e' || count != len(exponent) || count > 3 {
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

// quotient is n / 10^places, correctly rounded. Floats are mostly written with 16 or 17
// digits, which are too many for a division of floats, and take strconv twice as long.
func quotient(n uint64, places int) float64 {
	divisor := uint64(1)
	for range places {
		divisor *= 10
	}
	up, down := mathbits.LeadingZeros64(n), mathbits.LeadingZeros64(divisor)
	n, divisor = n<<up, divisor<<down
	q, remainder := mathbits.Div64(n>>2, n<<62, divisor) // 62 or 63 bits
	if remainder != 0 {
		q |= 1 // so that what is only nearly half way is not rounded as if it were
	}
	return float64(int64(q)) * math.Float64frombits(uint64(1023+down-up-62)<<52)
}

// appendNumeric writes groups of four digits, counted outwards from the point.
func appendNumeric(dst []byte, text string) (_ []byte, ok bool) {
	var d decimal
	if rest, ok := d.parse(text); !ok || rest != "" || len(text) > 1000 {
		return dst, false
	}
	whole, fraction := strings.TrimLeft(d.whole, "0"), d.fraction
	before, after := (len(whole)+3)/4, (len(fraction)+3)/4
	var sign uint64
	if d.negative {
		sign = 0x4000
	}
	dst = appendLength(dst, 8+2*(before+after))
	dst = binary.BigEndian.AppendUint64(dst, uint64(before+after)<<48|uint64(uint16(before-1))<<32|sign<<16|uint64(len(fraction)))
	for size := len(whole) - 4*(before-1); whole != ""; whole, size = whole[size:], 4 {
		group, _ := digits(0, whole[:size])
		dst = binary.BigEndian.AppendUint16(dst, uint16(group))
	}
	for fraction != "" {
		group, size := digits(0, fraction[:min(4, len(fraction))])
		fraction = fraction[size:]
		dst = binary.BigEndian.AppendUint16(dst, uint16(group)*[...]uint16{1: 1000, 2: 100, 3: 10, 4: 1}[size])
	}
	return dst, true
}

// nibbles holds each hex digit's value, and 0xff for any other byte.
var nibbles = func() (table [256]byte) {
	for c := range table {
		table[c] = byte(max(strings.IndexByte("0123456789abcdef", byte(c)), strings.IndexByte("0123456789ABCDEF", byte(c))))
	}
	return table
}()

func appendUUID(dst []byte, text string) (_ []byte, ok bool) {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return dst, false
	}
	var id [16]byte
	var seen byte
	for i, at := range [16]uint8{0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34} {
		high, low := nibbles[text[at]], nibbles[text[at+1]]
		id[i], seen = high<<4|low, seen|high|low
	}
	return append(appendLength(dst, 16), id[:]...), seen < 16
}
