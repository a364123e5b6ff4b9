package pg

import "github.com/windrow-batch/windrow/internal/bytemap"

const (
	postgresEpoch = 946_684_800 // 2000-01-01, in Unix seconds
	secondsPerDay = 86_400
)

// pair reads two digits. Anything else gives a number too large for every use.
func pair(text string, at int) int64 {
	tens, ones := text[at]-'0', text[at+1]-'0'
	if tens > 9 || ones > 9 {
		return 1 << 20
	}
	return int64(tens)*10 + int64(ones)
}

// threePairs reads the eight bytes that text begins with as two digits, a separator, two
// digits, a separator and two digits.
func threePairs(text string, separator uint64) (a, b, c uint64, ok bool) {
	const digits, separators = 0xffff00ffff00ffff, 0x0000010000010000
	word := bytemap.Word(text) ^ (0x3030303030303030&digits | separator*separators)
	pairs := word*10 + word>>8
	return pairs & 0xff, pairs >> 24 & 0xff, pairs >> 48 & 0xff, bytemap.OverNine(word)|word&^digits == 0
}

// months holds each one's most days, and the days from the first of March before it.
var months = [...]struct{ days, fromMarch uint16 }{
	1: {31, 306}, {29, 337}, {31, 0}, {30, 31}, {31, 61}, {30, 92}, {31, 122}, {31, 153}, {30, 184}, {31, 214}, {30, 245}, {31, 275},
}

// plainDate reads YYYY-MM-DD as days since 2000.
func plainDate(text string) (days int64, ok bool) {
	if len(text) != 10 {
		return 0, false
	}
	year, month, day, ok := threePairs(text[2:], '-')
	year += 100 * uint64(pair(text, 0))
	if !ok || year-1 >= 9999 || month > 12 || day-1 >= uint64(months[month].days) {
		return 0, false
	}
	if month<<8|day == 2<<8|29 && (year%4 != 0 || year%100 == 0 && year%400 != 0) {
		return 0, false
	}
	// In years that begin in March, a leap day comes last and moves no other.
	year -= (month - 3) >> 63
	const daysTo2000 = 730_426
	return int64(year*365+year/4-year/100+year/400+uint64(months[month].fromMarch)+day) - daysTo2000, true
}

// plainTimestamp reads a date and HH:MM:SS[.ffffff][offset] as microseconds since
// 2000. A zoned one needs its offset, and the others must have none that shifts them.
func plainTimestamp(text string, zoned bool, limit int) (micros int64, ok bool) {
	days, ok := plainDate(text[:min(len(text), 10)])
	if !ok || len(text) == 10 {
		return days * secondsPerDay * 1e6, ok && !zoned
	}
	if len(text) < 19 || text[10] != ' ' && text[10] != 'T' {
		return 0, false
	}
	hour, minute, second, ok := threePairs(text[11:], ':')
	if !ok || hour > 23 || minute > 59 || second > 59 {
		return 0, false
	}
	micros = (days*secondsPerDay + int64(hour*3600+minute*60+second)) * 1e6
	if text = text[19:]; text != "" && text[0] == '.' {
		fraction, count := bytemap.Digits(0, text[1:])
		if count == 0 || count > min(limit, 6) {
			return 0, false
		}
		micros += int64(fraction * bytemap.PowersOfTen[6-count])
		text = text[1+count:]
	}
	if text == "" {
		return micros, !zoned
	}
	offset, ok := plainOffset(text)
	return micros - offset*1e6, ok && (zoned || offset == 0)
}

// plainOffset reads Z, ±HH, ±HHMM or ±HH:MM as seconds.
func plainOffset(text string) (seconds int64, ok bool) {
	var minutes int64
	switch {
	case text[0] != '+' && text[0] != '-':
		return 0, text == "Z"
	case len(text) == 5, len(text) == 6 && text[3] == ':':
		minutes = pair(text, len(text)-2)
	case len(text) != 3:
		return 0, false
	}
	hours := pair(text, 1)
	if seconds = hours*3600 + minutes*60; text[0] == '-' {
		seconds = -seconds
	}
	return seconds, hours <= 15 && minutes <= 59
}
