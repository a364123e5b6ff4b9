package export

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

var wire = binary.BigEndian

// printers holds the types that are fetched in binary, since printing them is most
// of what an export would cost the server. Each gives just the text that it would.
var printers = map[uint32]printer{
	pgtype.Int2OID:        func(dst, v []byte) []byte { return strconv.AppendInt(dst, int64(int16(wire.Uint16(v))), 10) },
	pgtype.Int4OID:        func(dst, v []byte) []byte { return strconv.AppendInt(dst, int64(int32(wire.Uint32(v))), 10) },
	pgtype.Int8OID:        func(dst, v []byte) []byte { return strconv.AppendInt(dst, int64(wire.Uint64(v)), 10) },
	pgtype.Float4OID:      func(dst, v []byte) []byte { return float4.append(dst, float64(math.Float32frombits(wire.Uint32(v)))) },
	pgtype.Float8OID:      func(dst, v []byte) []byte { return float8.append(dst, math.Float64frombits(wire.Uint64(v))) },
	pgtype.NumericOID:     appendNumeric,
	pgtype.UUIDOID:        appendUUID,
	pgtype.DateOID:        appendDate,
	pgtype.TimestampOID:   timestamps(' ', ""),
	pgtype.TimestamptzOID: timestamps(' ', "+00"),
}

func appendUUID(dst, v []byte) []byte {
	dst = append(hex.AppendEncode(dst, v[:4]), '-')
	dst = append(hex.AppendEncode(dst, v[4:6]), '-')
	dst = append(hex.AppendEncode(dst, v[6:8]), '-')
	dst = append(hex.AppendEncode(dst, v[8:10]), '-')
	return hex.AppendEncode(dst, v[10:])
}

func append2(dst []byte, n uint) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }
func append4(dst []byte, n uint) []byte { return append2(append2(dst, n/100), n%100) }

// appendNumeric reads a count of digits in base 10,000, the weight of the first,
// a sign, the number of decimal places, and then those digits.
func appendNumeric(dst, v []byte) []byte {
	count, weight, places := int(wire.Uint16(v)), int(int16(wire.Uint16(v[2:]))), int(wire.Uint16(v[6:]))
	switch wire.Uint16(v[4:]) {
	case 0xC000:
		return append(dst, "NaN"...)
	case 0xD000:
		return append(dst, "Infinity"...)
	case 0xF000:
		return append(dst, "-Infinity"...)
	case 0x4000:
		dst = append(dst, '-')
	}
	digit := func(i int) uint {
		if i < 0 || i >= count {
			return 0
		}
		return uint(wire.Uint16(v[8+2*i:]))
	}
	dst = strconv.AppendUint(dst, uint64(digit(min(weight, 0))), 10)
	for i := 1; i <= weight; i++ {
		dst = append4(dst, digit(i))
	}
	if places == 0 {
		return dst
	}
	dst = append(dst, '.')
	end := len(dst) + places
	for i := weight + 1; len(dst) < end; i++ {
		dst = append4(dst, digit(i))
	}
	return dst[:end]
}

const (
	secondsPerDay = 24 * 60 * 60
	microsPerDay  = secondsPerDay * 1_000_000
	epochDay      = 10_957 // Postgres counts from 2000, and Unix from 1970
)

// appendDay also returns what must follow the whole value.
func appendDay(dst []byte, days int64) (_ []byte, era string) {
	year, month, day := time.Unix((days+epochDay)*secondsPerDay, 0).UTC().Date()
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	if year > 9999 {
		dst = strconv.AppendInt(dst, int64(year), 10)
	} else {
		dst = append4(dst, uint(year))
	}
	return append2(append(append2(append(dst, '-'), uint(month)), '-'), uint(day)), era
}

func appendDate(dst, v []byte) []byte {
	days := int32(wire.Uint32(v))
	switch days {
	case math.MaxInt32:
		return append(dst, "infinity"...)
	case math.MinInt32:
		return append(dst, "-infinity"...)
	}
	dst, era := appendDay(dst, int64(days))
	return append(dst, era...)
}

// timestamps prints separator between the day and the time, and zone after them.
func timestamps(separator byte, zone string) printer {
	return func(dst, v []byte) []byte {
		micros := int64(wire.Uint64(v))
		switch micros {
		case math.MaxInt64:
			return append(dst, "infinity"...)
		case math.MinInt64:
			return append(dst, "-infinity"...)
		}
		days, rest := micros/microsPerDay, micros%microsPerDay
		if rest < 0 {
			days, rest = days-1, rest+microsPerDay
		}
		dst, era := appendDay(dst, days)
		seconds, fraction := uint(rest/1_000_000), uint(rest%1_000_000)
		dst = append2(append(dst, separator), seconds/3600)
		dst = append2(append(dst, ':'), seconds/60%60)
		dst = append2(append(dst, ':'), seconds%60)
		if fraction != 0 {
			dst = append4(append2(append(dst, '.'), fraction/10_000), fraction%10_000)
			for dst[len(dst)-1] == '0' {
				dst = dst[:len(dst)-1]
			}
		}
		return append(append(dst, zone...), era...)
	}
}
