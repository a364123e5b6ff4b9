package load

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// writtenDate is a date as it stands in a file, and what follows it.
type writtenDate struct {
	numbers [3]int
	widths  [3]int // in digits; 0 for a month's name
	clock   []byte
}

var monthNames = [...]string{"january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december"}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func cutLetters(text []byte) (word, rest []byte) {
	n := 0
	for n < len(text) && isLetter(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

// abbreviates returns the place, from 1, of the name that word is or is short for; or 0.
func abbreviates(word []byte, names ...string) int {
	if len(word) < 3 {
		return 0
	}
	for i, name := range names {
		if word[0]|0x20 == name[0]|0x20 && len(word) <= len(name) && strings.EqualFold(string(word), name[:len(word)]) {
			return i + 1
		}
	}
	return 0
}

func atoi(digits []byte) (n int) {
	for _, c := range digits {
		n = n*10 + int(c-'0')
	}
	return n
}

// readDate finds three parts, of which one may be the name of a month.
func readDate(text []byte) (d writtenDate, ok bool) {
	text = bytes.TrimSpace(text)
	if word, rest := cutLetters(text); abbreviates(word, "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday") > 0 {
		text = bytes.TrimLeft(rest, "., ")
	}
	named := false
	for i := range 3 {
		if i > 0 {
			rest := bytes.TrimLeft(text, "-/., ")
			if gap := len(text) - len(rest); gap == 0 || gap > 2 {
				return d, false
			}
			text = rest
		}
		var part []byte
		if part, text = cutDigits(text); len(part) > 0 {
			d.numbers[i], d.widths[i] = atoi(part), len(part)
		} else if part, text = cutLetters(text); !named && i < 2 {
			d.numbers[i], named = abbreviates(part, monthNames[:]...), true
		}
		if d.widths[i] == 3 || d.widths[i] > 4 || d.widths[i] == 0 && d.numbers[i] == 0 {
			return d, false
		}
	}
	if len(text) > 0 && !strings.ContainsRune("Tt ,", rune(text[0])) {
		return d, false
	}
	d.clock = bytes.TrimLeft(bytes.TrimLeft(text, "Tt"), ", ")
	return d, true
}

var (
	errNotDate   = errors.New("not a date")
	errOpenDate  = errors.New("the order of day and month is open; pass --date-order dmy, mdy or ymd")
	errOpenYear  = errors.New("the century is open; pass --first-year, such as 1950 for the years from 1950 to 2049")
	errOtherDate = errors.New("not a date in the order that --date-order names")
)

// mayBeIn reports whether d may be read in an order, in a file whose dates are in another.
// A year of four digits in front, and the name of a month, speak for themselves.
func (d writtenDate) mayBeIn(order, named string) bool {
	switch year, month := strings.IndexByte(order, 'y'), strings.IndexByte(order, 'm'); {
	case order == named:
		return true
	case d.widths[month] == 0:
		return d.widths[year] == 4 || month == 0 || order == "dmy" && named == "mdy"
	default:
		return year == 0 && d.widths[year] == 4
	}
}

// day finds the one day that d can mean.
func (v *converter) day(d writtenDate) (found time.Time, err error) {
	readings, others, short := 0, 0, false
	for _, order := range [...]string{"dmy", "mdy", "ymd"} {
		y, m, dd := strings.IndexByte(order, 'y'), strings.IndexByte(order, 'm'), strings.IndexByte(order, 'd')
		year := d.numbers[y]
		if d.widths[y] == 2 {
			first := cmp.Or(v.FirstYear, 2000) // any will do, to see if it is a date at all
			year = first + (year-first%100+100)%100
		}
		day := time.Date(year, time.Month(d.numbers[m]), d.numbers[dd], 0, 0, 0, 0, time.UTC)
		switch _, month, dayOfMonth := day.Date(); {
		case d.widths[y] < 2 || d.widths[m] > 2 || d.widths[dd] == 0 || d.widths[dd] > 2:
		case year == 0 || int(month) != d.numbers[m] || dayOfMonth != d.numbers[dd]:
		case v.DateOrder != "" && !d.mayBeIn(order, v.DateOrder):
			others++
		case readings == 0 || !day.Equal(found):
			found, readings, short = day, readings+1, d.widths[y] == 2
		}
	}
	switch {
	case readings > 1:
		return found, errOpenDate
	case readings == 0 && others > 0:
		return found, errOtherDate
	case readings == 0:
		return found, errNotDate
	case short && v.FirstYear == 0:
		return found, errOpenYear
	}
	return found, nil
}

// clock is a time of day as it was written.
type clock struct {
	valid    bool   // in a form that we know
	midnight bool   // all its digits are 0
	decimals int    // of a second, up to the last that is not 0
	zone     []byte // whatever follows
}

func readClock(text []byte) (c clock) {
	var parts [3]int
	count, sound := 0, true
	for ; count < 3 && (count == 0 || len(text) > 0 && text[0] == ':'); count++ {
		var digits []byte
		digits, text = cutDigits(text[min(count, 1):])
		parts[count], sound = atoi(digits), sound && (len(digits) == 2 || count == 0 && len(digits) == 1)
	}
	if count == 3 && len(text) > 1 && text[0] == '.' && isDigit(text[1]) {
		var fraction []byte
		fraction, text = cutDigits(text[1:])
		c.decimals = len(bytes.TrimRight(fraction, "0"))
	}
	text = bytes.TrimSpace(text)
	if word, rest := cutLetters(text); len(word) == 2 && word[1]|0x20 == 'm' && (word[0]|0x20 == 'a' || word[0]|0x20 == 'p') {
		if sound, text = sound && parts[0] <= 12, bytes.TrimSpace(rest); word[0]|0x20 == 'a' {
			parts[0] %= 12
		}
	}
	if len(text) > 0 {
		c.zone = text
	}
	c.valid = sound && count > 1 && parts[0] < 24 && parts[1] < 60 && parts[2] < 60
	c.midnight = parts == [3]int{} && c.decimals == 0
	return c
}

// isUTC reports whether a zone is none, or one that shifts nothing.
func isUTC(zone []byte) bool {
	return len(bytes.Trim(zone, "+-0:Zz")) == 0 || string(zone) == "UTC" || string(zone) == "GMT"
}

// isPlainMoment reports whether text is ISO 8601, and holds no more than its column can.
func isPlainMoment(text []byte, c *column) bool {
	if len(text) < 10 || text[4] != '-' || text[7] != '-' || !isDigit(text[0]) || !isDigit(text[1]) || !isDigit(text[2]) || !isDigit(text[3]) {
		return false
	}
	if len(text) == 10 || c.kind == kindDate || len(text) < 19 || text[13] != ':' || text[16] != ':' {
		return len(text) == 10
	}
	var fraction []byte
	if text = text[19:]; len(text) > 0 && text[0] == '.' {
		fraction, text = cutDigits(text[1:])
	}
	return len(fraction) <= c.limit && (len(text) == 0 || c.kind == kindTimestampTZ || len(text) == 1 && text[0] == 'Z')
}

var (
	// settledDate matches the other forms that Postgres reads alike under every
	// DateStyle, and on every day.
	settledDate = regexp.MustCompile(`(?i)^\s*(?:[-+]?infinity\s*$|epoch\s*$|J\d|\d{8}(?:\D|$)|\d{5,}-\d\d-\d\d|\d{4}[-.]\d{3}\s*$|.*\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\b\d{4}\b)`)
	// openDateInside matches a date within an array or a range that DateStyle would settle.
	openDateInside = regexp.MustCompile(`(?:^|[^\d:.+-])\d{1,2}[-/.]\d{1,2}[-/.]\d`)
)

// exceeds reports whether a column of dates or timestamps would lose a part of at.
func (at clock) exceeds(c *column) bool {
	return at.decimals > c.limit || c.kind == kindDate && !at.midnight || c.kind != kindTimestampTZ && !isUTC(at.zone)
}

var (
	compactClock = regexp.MustCompile(`^\s*\d{8}[Tt ](\d\d)(\d\d)(\d\d)?([^:\d].*)?$`)
	clockInside  = regexp.MustCompile(`\d{1,2}:\d\d.*`)
	yearOrEra    = regexp.MustCompile(`\s+(?:\d{4}|BC|AD)\b`)
)

// clockOfSettled returns the time of day in a settledDate as readClock takes it, or nil.
func clockOfSettled(text []byte) []byte {
	if parts := compactClock.FindSubmatch(text); parts != nil {
		return fmt.Appendf(nil, "%s:%s:%02d%s", parts[1], parts[2], atoi(parts[3]), parts[4])
	}
	return yearOrEra.ReplaceAll(clockInside.Find(text), nil)
}

// moment appends text as a value of a column of dates or timestamps.
func (v *converter) moment(dst, text []byte, c *column) ([]byte, error) {
	d, ok := readDate(text)
	if !ok {
		if !settledDate.Match(text) {
			return nil, errNotDate
		}
		if clock := clockOfSettled(text); clock != nil && !v.Round && readClock(clock).exceeds(c) {
			return nil, errRounded(c)
		}
		return append(dst, text...), nil
	}
	day, err := v.day(d)
	if err != nil {
		return nil, err
	}
	if dst = day.AppendFormat(dst, time.DateOnly); len(d.clock) == 0 {
		return dst, nil
	}
	if !v.Round && readClock(bytes.TrimSuffix(d.clock, []byte("BC"))).exceeds(c) {
		return nil, errRounded(c)
	}
	return append(append(dst, ' '), d.clock...), nil
}
