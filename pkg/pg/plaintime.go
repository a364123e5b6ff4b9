package pg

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

var daysBefore = [...]int64{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// plainDate reads YYYY-MM-DD as days since 2000.
func plainDate(text string) (days int64, ok bool) {
	if len(text) != 10 || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	year, month, day := pair(text, 0)*100+pair(text, 2), pair(text, 5), pair(text, 8)
	if year < 1 || year > 9999 || month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	start, end := daysBefore[month-1], daysBefore[month]
	if year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		if month > 2 {
			start++
		}
		if month >= 2 {
			end++
		}
	}
	const daysBefore2000 = 730_119
	past := year - 1
	return past*365 + past/4 - past/100 + past/400 + start + day - 1 - daysBefore2000, start+day <= end
}

// plainTimestamp reads a date and HH:MM:SS[.ffffff][offset] as microseconds since
// 2000. A zoned one needs its offset; of the others the server ignores it.
func plainTimestamp(text string, zoned bool) (micros int64, ok bool) {
	days, ok := plainDate(text[:min(len(text), 10)])
	if !ok || len(text) == 10 {
		return days * secondsPerDay * 1e6, ok && !zoned
	}
	if len(text) < 19 || text[10] != ' ' && text[10] != 'T' || text[13] != ':' || text[16] != ':' {
		return 0, false
	}
	hour, minute, second := pair(text, 11), pair(text, 14), pair(text, 17)
	if hour > 23 || minute > 59 || second > 59 {
		return 0, false
	}
	micros = (days*secondsPerDay + hour*3600 + minute*60 + second) * 1e6
	if text = text[19:]; text != "" && text[0] == '.' {
		fraction, count := digits(0, text[1:])
		if count == 0 || count > 6 {
			return 0, false
		}
		micros += int64(fraction) * [...]int64{1: 1e5, 1e4, 1e3, 100, 10, 1}[count]
		text = text[1+count:]
	}
	if text == "" {
		return micros, !zoned
	}
	offset, ok := plainOffset(text)
	if zoned {
		micros -= offset * 1e6
	}
	return micros, ok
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
