package load

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// numberStyle is what the spelling of a number shows about its decimal mark.
type numberStyle uint8

const (
	notNumber    numberStyle = iota
	unmarked                 // 1234, 1 234
	pointDecimal             // 1.5, 1,234.5, 1,234,567
	commaDecimal             // 1,5, 1.234,5, 1.234.567
	openPoint                // 1.234, which is read as a fraction
	openComma                // 1,234, likewise
)

func isDigit(c byte) bool { return c-'0' <= 9 }

// cutDigits cuts text after the digits that it begins with.
func cutDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

const groupMarks = ".,'\u2019 \u00a0\u2009\u202f"

// readNumber appends text as SQL spells it. mark is the decimal mark, or 0 if the
// text has to show it.
func readNumber(dst, text []byte, mark rune) ([]byte, numberStyle) {
	text = bytes.TrimSpace(text)
	if sign, size := utf8.DecodeRune(text); sign == '-' || sign == '\u2212' {
		dst, text = append(dst, '-'), text[size:]
	} else if sign == '+' {
		text = text[size:]
	}
	// The digits come in runs, with a mark before each but the first.
	var runSpace [8][]byte
	var markSpace [8]rune
	run, text := cutDigits(text)
	runs, marks := append(runSpace[:0], run), markSpace[:0]
	for len(text) > 0 && text[0]|0x20 != 'e' {
		between, size := utf8.DecodeRune(text)
		if !strings.ContainsRune(groupMarks, between) {
			return dst, notNumber
		}
		run, text = cutDigits(text[size:])
		runs, marks = append(runs, run), append(marks, between)
	}
	exponent := text
	if len(runs[0])+len(run) == 0 || len(exponent) > 0 && !isExponent(exponent) {
		return dst, notNumber
	}

	style, groups := unmarked, len(marks)
	if groups > 0 {
		last := marks[groups-1]
		if (last == '.' || last == ',') && (last == mark || mark == 0 && (groups == 1 || marks[0] != last)) {
			groups--
		}
		switch fraction := groups < len(marks); {
		case last != '.' && last != ',':
		case mark == 0 && len(marks) == 1 && len(exponent) == 0 && grouped(runs, marks):
			if style = openPoint; last == ',' {
				style = openComma
			}
		case fraction == (last == '.'):
			style = pointDecimal
		default:
			style = commaDecimal
		}
	}
	if groups > 0 && (marks[0] == mark || !grouped(runs[:groups+1], marks[:groups])) {
		return dst, notNumber
	}
	for i, run := range runs {
		if i > groups {
			dst = append(dst, '.')
		}
		dst = append(dst, run...)
	}
	return append(dst, exponent...), style
}

func isExponent(text []byte) bool {
	if text = text[1:]; len(text) > 0 && (text[0] == '+' || text[0] == '-') {
		text = text[1:]
	}
	digits, rest := cutDigits(text)
	return len(digits) > 0 && len(digits) <= 6 && len(rest) == 0
}

// grouped reports whether runs are the thousands of one number, or its lakhs.
func grouped(runs [][]byte, marks []rune) bool {
	for i, run := range runs[1:] {
		lakhs := marks[0] == ',' && i+1 < len(marks) && len(run) == 2 && len(runs[1]) == 2 && len(runs[0]) <= 2
		if marks[i] != marks[0] || len(run) != 3 && !lakhs {
			return false
		}
	}
	return len(runs[0]) >= 1 && len(runs[0]) <= 3 && runs[0][0] != '0'
}

// decimals returns the place after the point of the last digit that is not 0. It is
// negative for a round number. number is spelled as in SQL.
func decimals(number []byte) int {
	whole, rest := cutDigits(bytes.TrimPrefix(number, []byte("-")))
	fraction, exponent := cutDigits(bytes.TrimPrefix(rest, []byte(".")))
	places := len(bytes.TrimRight(fraction, "0"))
	if places == 0 {
		if places = len(bytes.TrimRight(whole, "0")) - len(whole); places == -len(whole) {
			return -noLimit
		}
	}
	if len(exponent) > 0 {
		shift, _ := strconv.Atoi(string(exponent[1:])) // readNumber has checked it
		places -= shift
	}
	return places
}

var (
	errOpenNumber = errors.New("the mark could be a decimal one or set off thousands; pass --decimal point or --decimal comma")
	errLateComma  = errors.New("a decimal comma, which the first rows do not have; pass --decimal comma if the file is written so")
	errNotNumber  = errors.New("not a number")
	errOtherMark  = errors.New("not a number with the mark that --decimal names")
)

// settle applies what is known of a column's decimal mark to the style of one value.
// Points and commas are not both taken for it where that could misread a 1.234.
func (style numberStyle) settle(commas bool) error {
	switch {
	case style == openComma, style == openPoint && commas:
		return errOpenNumber
	case style == commaDecimal && !commas:
		return errLateComma
	}
	return nil
}

// isPlainNumber reports whether text needs no more than Postgres does with it.
func isPlainNumber(text []byte, c *column, commas bool) bool {
	if text[0] == '-' {
		text = text[1:]
	}
	whole, rest := cutDigits(text)
	if len(rest) == 0 {
		return len(whole) > 0 && c.limit >= 0
	}
	fraction, after := cutDigits(rest[1:])
	return rest[0] == '.' && len(after) == 0 && len(fraction) > 0 && len(fraction) <= c.limit && !commas
}

// debit returns the amount in the accountant's (12.50) or 12.50-, or nil.
func debit(text []byte) []byte {
	text = bytes.TrimSpace(text)
	switch n := len(text); {
	case n > 2 && text[0] == '(' && text[n-1] == ')' && isDigit(text[1]):
		return text[1 : n-1]
	case n > 1 && text[n-1] == '-' && isDigit(text[0]):
		return text[:n-1]
	}
	return nil
}

// number appends text as a value of a column of numbers.
func (v *converter) number(dst, text []byte, c *column, mark rune, commas bool) ([]byte, error) {
	out, style := readNumber(dst, text, mark)
	if amount := debit(text); style == notNumber && amount != nil {
		out, style = readNumber(append(dst, '-'), amount, mark)
	}
	if style == notNumber {
		word := strings.ToLower(strings.Trim(string(text), " +-"))
		switch _, other := readNumber(dst, text, 0); {
		case other != notNumber:
			return nil, errOtherMark
		case word == "nan" || word == "inf" || word == "infinity", c.Base == "money", strings.ContainsAny(word, "x_") && isDigit(word[0]):
			return append(dst, text...), nil // for the server to judge
		}
		return nil, errNotNumber
	}
	if err := style.settle(commas || style == openPoint && c.kind == kindInteger); err != nil && mark == 0 {
		return nil, err
	}
	number := out[len(dst):]
	switch places := decimals(number); {
	case c.kind == kindInteger && places > 0:
		return nil, errors.New("not a whole number")
	case places > c.limit && !v.Round:
		return nil, errRounded(c)
	case c.kind == kindInteger && bytes.ContainsAny(number, "eE"):
		if f, _ := strconv.ParseFloat(string(number), 64); math.Abs(f) < 1<<53 { // where a whole number is exact
			return strconv.AppendInt(dst, int64(f), 10), nil
		}
	case c.kind == kindInteger: // such as 12.0, from a column with gaps in a data frame
		whole, _, _ := bytes.Cut(number, []byte("."))
		if out = out[:len(dst)+len(whole)]; len(whole) == 0 || whole[len(whole)-1] == '-' {
			out = append(out, '0')
		}
	}
	return out, nil
}
