package load

import (
	"bytes"
	"errors"
	"strconv"
	"time"
	"unsafe"

	"github.com/windrow-batch/windrow/internal/bytemap"
)

// class is what a value could be stored as.
type class uint8

const (
	classInteger class = iota
	classDecimal
	classOpenNumber
	classDate
	classTimestamp
	classTimestampTZ
	classOpenDate
	classCode // looks like a number or a time, but such a type would alter it
	classBoolean
	classUUID
	classNested
	classText
	classes
)

// plainClass is a quicker fieldClass for the spellings that most files keep to.
func (s *scanner) plainClass(text []byte, from *source) (_ class, ok bool) {
	if isWords(text) {
		return classText, true
	}
	unsigned := text
	if len(text) > 0 && text[0] == '-' {
		unsigned = text[1:]
	}
	switch whole := countDigits(unsigned); {
	case whole == 0 || unsigned[0] == '0' && (whole > 1 || len(unsigned) == 1 && len(text) > 1):
	case whole == len(unsigned):
		return classInteger, whole < 19
	case unsigned[whole] == '.':
		fraction := unsigned[whole+1:]
		return classDecimal, len(fraction) > 0 && countDigits(fraction) == len(fraction) && s.converter.mark != ',' && len(from.Commas) == 0
	}
	return isoClass(text)
}

// countDigits is the length of what cutDigits cuts off, found eight bytes at a time.
func countDigits(text []byte) int {
	_, count := bytemap.Digits(0, unsafe.String(unsafe.SliceData(text), len(text))) //nolint:gosec // it is only read, and not kept
	return count
}

// isWords reports whether text begins with a letter, and plainly is no boolean, UUID or date.
func isWords(text []byte) bool {
	if len(text) == 0 || !isLetter(text[0]) || len(text) == 36 && text[8] == '-' {
		return false
	}
	if len(text) < 3 {
		return true
	}
	switch string([]byte{text[0] | 0x20, text[1] | 0x20, text[2] | 0x20}) {
	case "tru", "fal", "mon", "tue", "wed", "thu", "fri", "sat", "sun",
		"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec":
		return false
	}
	return true
}

// isoClass is a quicker textClass for what begins with a day such as 2024-01-31.
func isoClass(text []byte) (_ class, ok bool) {
	if len(text) < 10 || len(text) > 60 || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	century, year, m, d, clock := twoDigits(text), twoDigits(text[2:]), time.Month(twoDigits(text[5:])), twoDigits(text[8:]), text[10:]
	y := 100*century + year
	switch {
	case century < 0 || year < 0 || y == 0 || m < time.January || m > time.December || d < 1:
	case (d > 30 || d > 28 && m == time.February) && time.Date(y, m, d, 0, 0, 0, 0, time.UTC).Day() != d:
	case len(clock) == 0:
		return classDate, true
	case len(clock) > 1 && (clock[0] == ' ' || clock[0] == 'T') && isDigit(clock[1]):
		return clockClass(clock[1:]), true
	}
	return 0, false
}

// twoDigits returns the number that the first two bytes of text spell, or -1.
func twoDigits(text []byte) int {
	if tens, ones := text[0]-'0', text[1]-'0'; tens <= 9 && ones <= 9 {
		return int(tens)*10 + int(ones)
	}
	return -1
}

// clockClass is the class of a date with a time, and quick for one such as 12:30:59.5+02.
func clockClass(text []byte) class {
	if len(text) >= 8 && text[2] == ':' && text[5] == ':' && uint(twoDigits(text)) < 24 && uint(twoDigits(text[3:])) < 60 && uint(twoDigits(text[6:])) < 60 {
		var fraction []byte
		zone := text[8:]
		if len(zone) > 1 && zone[0] == '.' && isDigit(zone[1]) {
			fraction, zone = cutDigits(zone[1:])
		}
		switch {
		case len(fraction) > 6:
		case len(zone) == 0:
			return classTimestamp
		case isOffset(zone):
			return classTimestampTZ
		}
	}
	return readClock(text).class()
}

// class is that of a date with the time c.
func (c clock) class() class {
	switch {
	case !c.valid || !isOffset(c.zone):
		return classText
	case c.decimals > 6:
		return classCode
	case c.zone == nil:
		return classTimestamp
	}
	return classTimestampTZ
}

// fieldClass is the class of a CSV field, and what is open about it.
func (s *scanner) fieldClass(text []byte, from *source, name string) (class, error) {
	if kind, open := s.numberClass(text, from, name); kind != classText {
		return kind, open
	}
	return s.textClass(text)
}

// sizeClass is the class of a number that is spelled as in SQL.
func sizeClass(number []byte) class {
	digits, rest := cutDigits(bytes.TrimPrefix(number, []byte("-")))
	if len(rest) > 0 || len(digits) > 19 {
		return classDecimal
	}
	if len(digits) == 19 {
		if _, err := strconv.ParseInt(string(number), 10, 64); err != nil {
			return classDecimal
		}
	}
	return classInteger
}

func (s *scanner) numberClass(text []byte, from *source, name string) (class, error) {
	mark := s.converter.mark
	number, style := readNumber(s.scratch[:0], text, mark)
	if s.scratch = number; style == notNumber {
		return classText, nil
	}
	whole, rest := cutDigits(bytes.TrimPrefix(number, []byte("-")))
	switch {
	case len(whole) > 1 && whole[0] == '0', text[0] == '+', len(bytes.TrimSpace(text)) < len(text), string(number) == "-0", bytes.HasSuffix(rest, []byte(".")):
		return classCode, nil
	case len(rest) > 1 && rest[0] != '.' && isDigit(rest[1]): // 12E3
		return classCode, nil
	case mark != 0:
	case len(rest) == 0 && style != pointDecimal && len(number) < len(text) && text[0] < 0x80:
		return classText, nil // as likely an address or a telephone number as a number in groups
	case len(rest) == 0 && style == pointDecimal:
		return classOpenNumber, errors.New("it could be a list, or have commas between its thousands; pass --decimal point")
	case style == commaDecimal && from.Dialect.Delimiter == ',' && bytes.IndexByte(text, '.') < 0:
		return classOpenNumber, errors.New("it could be a list, or have a decimal comma; pass --decimal comma")
	default:
		if err := style.settle(from.Commas[name]); err != nil {
			return classOpenNumber, err
		}
	}
	return sizeClass(number), nil
}

func (s *scanner) textClass(text []byte) (class, error) {
	switch {
	case len(text) > 60:
		return classText, nil
	case bytes.EqualFold(text, []byte("true")) || bytes.EqualFold(text, []byte("false")):
		return classBoolean, nil
	case isUUID(text):
		return classUUID, nil
	}
	d, ok := readDate(text)
	kind := classDate
	if len(d.clock) > 0 {
		kind = readClock(d.clock).class()
	}
	if !ok || kind == classText {
		return classText, nil
	}
	switch _, err := s.converter.day(d); {
	case errors.Is(err, errOpenDate), errors.Is(err, errOpenYear):
		return classOpenDate, err
	case err != nil:
		return classText, nil
	case len(d.clock) == 0 && d.widths[0] == 4 && text[4] == '.' && s.converter.DateOrder == "":
		return classOpenDate, errors.New("it could be a version, or a date; pass --date-order ymd")
	}
	return kind, nil
}

// isOffset reports whether zone is empty, UTC, or a difference from it.
func isOffset(zone []byte) bool {
	if len(zone) < 3 || zone[0] != '+' && zone[0] != '-' {
		return len(zone) == 0 || string(zone) == "Z" || string(zone) == "UTC" || string(zone) == "GMT"
	}
	minutes := bytes.TrimPrefix(zone[3:], []byte(":"))
	within := func(digits []byte, most int) bool {
		return len(digits) == 2 && isDigit(digits[0]) && isDigit(digits[1]) && atoi(digits) <= most
	}
	return within(zone[1:3], 15) && (len(zone) == 3 || within(minutes, 59))
}

// isUUID takes only the spelling that Postgres gives back.
func isUUID(text []byte) bool {
	if len(text) != 36 {
		return false
	}
	for i, c := range text {
		if dash := i == 8 || i == 13 || i == 18 || i == 23; dash != (c == '-') || !dash && !isDigit(c) && c-'a' > 5 {
			return false
		}
	}
	return true
}
