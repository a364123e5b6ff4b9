package export

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

var wire = binary.BigEndian

// printers holds the types that are fetched in binary, since printing them is most
// of what an export would cost the server. Each gives just the text that it would.
// Integers and numerics it prints as fast as it sends them in binary.
var printers = map[uint32]printer{
	pgtype.Float4OID:      func(dst, v []byte) []byte { return float4.append(dst, float64(math.Float32frombits(wire.Uint32(v)))) },
	pgtype.Float8OID:      func(dst, v []byte) []byte { return float8.append(dst, math.Float64frombits(wire.Uint64(v))) },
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

const microsPerDay = 24 * 60 * 60 * 1_000_000

// appendDay prints the day that is so many after 2000-01-01, and reports whether it is BC.
func appendDay(dst []byte, days int64) (_ []byte, bc bool) {
	// Years that begin in March end with their leap day. From 1900 to 2100, every fourth has one.
	const januaryAndFebruary, century, fourYears = 60, 36_525, 1461
	year, quarters := int64(1900), 4*uint64(days+century-januaryAndFebruary)+3
	if quarters >= 4*(2*century-1) {
		// Count from a whole number of 400-year cycles ago, before any day that Postgres has.
		const cycle, cyclesBack = 146_097, 20
		quarters = 4*uint64(days+cyclesBack*cycle-januaryAndFebruary) + 3
		year, quarters = int64(quarters/cycle)*100+2000-400*cyclesBack, quarters%cycle|3
	}
	inYear := uint32(quarters) % fourYears / 4
	if year += int64(uint32(quarters) / fourYears); inYear >= 366-januaryAndFebruary {
		year++
	}
	if uint64(year-1) >= 9999 {
		dst, bc = appendFarYear(dst, year)
	} else {
		dst = append4(dst, uint32(year))
	}
	return appendWord(dst, monthsAndDays[inYear], len("-01-31")), bc
}

func appendFarYear(dst []byte, year int64) (_ []byte, bc bool) {
	if year <= 0 {
		return append4(dst, uint32(1-year)), true
	}
	return appendUint(dst, uint64(year)), false
}

// monthsAndDays holds the text of each day, from -03-01 to -02-29.
var monthsAndDays = func() (texts [366]uint64) {
	for i := range texts {
		texts[i] = words.Uint64([]byte(time.Date(1999, time.March, 1+i, 0, 0, 0, 0, time.UTC).Format("-01-02  ")))
	}
	return texts
}()

func appendEra(dst []byte, bc bool) []byte {
	if bc {
		return append(dst, " BC"...)
	}
	return dst
}

func appendDate(dst, v []byte) []byte {
	days := int32(wire.Uint32(v))
	switch days {
	case math.MaxInt32:
		return append(dst, "infinity"...)
	case math.MinInt32:
		return append(dst, "-infinity"...)
	}
	return appendEra(appendDay(dst, int64(days)))
}

// timestamps prints separator between the day and the time, and zone after them.
func timestamps(separator byte, zone string) printer {
	suffix := newLiteral(zone)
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
		dst, bc := appendDay(dst, days)
		seconds, fraction := uint32(uint64(rest)/1_000_000), uint32(uint64(rest)%1_000_000)
		text := uint64(fourDigits[seconds/3600])>>16 | uint64(fourDigits[seconds/60%60])>>16<<24 | uint64(fourDigits[seconds%60])>>16<<48
		dst = appendWord(append(dst, separator), text|':'<<16|':'<<40, 8)
		if fraction != 0 {
			text = eightDigits(fraction * 100)
			dst = appendWord(append(dst, '.'), text, 8-endingZeros(text))
		}
		return appendEra(suffix.append(dst), bc)
	}
}
