package file

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"regexp"
)

// CSVEncoder writes rows that [CSV] and Postgres's COPY read back unchanged, NULL
// and the empty string included. The zero value writes commas.
type CSVEncoder struct {
	Delimiter byte
	// Spreadsheet writes for people who open the file by a click: a byte order mark,
	// CRLF, and an apostrophe before text that would run as a formula, such as =1+1.
	// The apostrophe is part of the value for any other reader.
	Spreadsheet bool
}

// AppendHeader appends the first line of a file. Every name is quoted. That, with
// no needless quotes in the rows, is how [DetectDialect] knows that a row of only
// delimiters is a row of NULLs here, and not a blank that a spreadsheet left.
func (e CSVEncoder) AppendHeader(dst []byte, names []string) []byte {
	if e.Spreadsheet {
		dst = append(dst, byteOrderMark...)
	}
	for i, name := range names {
		if i > 0 {
			dst = append(dst, e.delimiter())
		}
		dst = appendQuotedField(dst, []byte(name), e.Spreadsheet && isFormula([]byte(name)))
	}
	return e.appendLineEnd(dst)
}

// AppendRow appends one row and its line end. A nil value is NULL.
func (e CSVEncoder) AppendRow(dst []byte, values [][]byte) []byte {
	for i, value := range values {
		if i > 0 {
			dst = append(dst, e.delimiter())
		}
		dst = e.AppendField(dst, value, len(values))
	}
	return e.appendLineEnd(dst)
}

// AppendField appends one value of a row that has so many columns, for a caller
// that writes the delimiters itself.
func (e CSVEncoder) AppendField(dst, value []byte, columns int) []byte {
	special := uint8(alwaysQuoted)
	if e.Spreadsheet || columns == 1 {
		special |= mayDelimit
	}
	formula := e.Spreadsheet && isFormula(value)
	if formula || value != nil && needsQuotes(value, e.delimiter(), special) {
		return appendQuotedField(dst, value, formula)
	}
	return append(dst, value...)
}

func (e CSVEncoder) delimiter() byte { return cmp.Or(e.Delimiter, ',') }

func (e CSVEncoder) appendLineEnd(dst []byte) []byte {
	if e.Spreadsheet {
		dst = append(dst, '\r')
	}
	return append(dst, '\n')
}

const (
	alwaysQuoted = 1 << iota
	mayDelimit   // for a spreadsheet of another locale, or in a file that shows no other delimiter
)

var csvSpecial = [256]uint8{
	'"': alwaysQuoted, '\n': alwaysQuoted, '\r': alwaysQuoted,
	',': mayDelimit, ';': mayDelimit, '\t': mayDelimit, '|': mayDelimit,
}

func needsQuotes(value []byte, delimiter byte, special uint8) bool {
	const short, long = 8, 128
	switch {
	case special != alwaysQuoted || len(value) < short:
	case len(value) >= long:
		return bytes.IndexByte(value, delimiter) >= 0 || bytes.IndexByte(value, '"') >= 0 || bytes.IndexByte(value, '\n') >= 0 || bytes.IndexByte(value, '\r') >= 0
	default:
		const ones = 0x0101010101010101
		var found uint64 // the top bit of some byte is set once a word has held one of the four
		for at := 0; at < len(value); at += 8 {
			word := binary.LittleEndian.Uint64(value[min(at, len(value)-8):])
			a, b, c, d := word^ones*uint64(delimiter), word^ones*'"', word^ones*'\n', word^ones*'\r'
			found |= (a-ones)&^a | (b-ones)&^b | (c-ones)&^c | (d-ones)&^d
		}
		return found&(ones*0x80) != 0
	}
	for _, c := range value {
		if c == delimiter || csvSpecial[c]&special != 0 {
			return true
		}
	}
	return len(value) == 0 || string(value) == `\.` // which would end a COPY
}

func appendQuotedField(dst, value []byte, apostrophe bool) []byte {
	if dst = append(dst, '"'); apostrophe {
		dst = append(dst, '\'')
	}
	for quote := bytes.IndexByte(value, '"'); quote >= 0; quote = bytes.IndexByte(value, '"') {
		dst, value = append(append(dst, value[:quote+1]...), '"'), value[quote+1:]
	}
	return append(append(dst, value...), '"')
}

var negativeNumber = regexp.MustCompile(`^-\d+(\.\d+)?([eE][-+]?\d+)?$`)

func isFormula(value []byte) bool {
	text := bytes.TrimLeft(value, " \t\r\n")
	if len(text) == 0 {
		return false
	}
	return text[0] == '=' || text[0] == '+' || text[0] == '@' || text[0] == '-' && !negativeNumber.Match(value)
}
