package file

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/windrow-batch/windrow/internal/bytemap"
)

// csvFault is the first thing that is wrong with a record's syntax.
type csvFault uint8

const (
	csvSound csvFault = iota
	csvTextAfterQuote
	csvOpenQuote
	csvStrayCR
)

// csvParser cuts records into fields. A quote opens only at the start of a field,
// and a fault changes nothing in how the rest is cut: csvQuoting relies on both.
type csvParser struct {
	delimiter byte
	cr        bool     // a carriage return ends a line by itself
	fields    [][]byte // those for which it has no room are only counted

	// Of the last record:
	count     int
	unescaped []byte // its values that hold a doubled quote
	fault     csvFault
	faultAt   int // the index in the record of the opening quote or the stray byte
}

func newCSVParser(d Dialect, fields int) csvParser {
	return csvParser{delimiter: d.Delimiter, cr: d.CR, fields: make([][]byte, fields)}
}

// parse reads the record that begins at buf[start]. It returns where its text
// ends and where the next record begins, which is -1 if more input is needed.
func (p *csvParser) parse(buf []byte, marks bytemap.Map, start int, eof bool) (end, next int) {
	p.unescaped, p.fault = p.unescaped[:0], csvSound
	delimiter := p.delimiter
	for i, count := start, 0; ; i++ {
		var value []byte
		from := i
		if i = marks.Next(i); i < len(buf) && buf[i] == delimiter {
			count, from, i = p.cutPlain(buf, marks, count, from)
		}
		if i == from && i < len(buf) && buf[i] == '"' {
			if value, i = p.unquote(buf, marks, i); i == len(buf) {
				p.fault, p.faultAt = csvOpenQuote, from-start // which outweighs any other
			} else if i++; i < len(buf) && !endsField(buf[i], delimiter) {
				p.note(csvTextAfterQuote, from-start)
			}
		}
		for i < len(buf) && !endsField(buf[i], delimiter) {
			i = marks.Next(i + 1)
		}
		if value == nil && i > from {
			value = buf[from:i:i]
		}
		if count < len(p.fields) {
			p.fields[count] = value
		}
		count++
		if i < len(buf) && buf[i] == delimiter {
			continue
		}

		p.count, end = count, i
		for !p.cr && i < len(buf) && buf[i] == '\r' { // some programs write CR CR LF
			i++
		}
		switch {
		case i == len(buf) && eof:
			return end, i
		case i == len(buf):
			return end, -1
		case p.cr || buf[i] == '\n':
			return end, i + 1
		}
		p.note(csvStrayCR, end-start)
		i--
	}
}

func endsField(c, delimiter byte) bool { return c == delimiter || c == '\n' || c == '\r' }

// cutPlain cuts off fields from buf[from] on, for as long as the next mark is a delimiter,
// which is the common case. It returns the new count, the start of the next field and that mark.
func (p *csvParser) cutPlain(buf []byte, marks bytemap.Map, count, from int) (_, _, mark int) {
	fields, delimiter := p.fields, p.delimiter
	for base := from; ; base += bytemap.Span {
		for word := marks.From(base); word != 0; word &= word - 1 {
			at := base + bits.TrailingZeros64(word)
			if uint(at) >= uint(len(buf)) || buf[at] != delimiter || uint(count) >= uint(len(fields)) {
				return count, from, at
			}
			if at > from {
				fields[count] = buf[from:at:at]
			} else {
				fields[count] = nil
			}
			count, from = count+1, at+1
		}
	}
}

// unquote returns the value whose opening quote is at i, and the index of the closing
// one, or len(buf).
func (p *csvParser) unquote(buf []byte, marks bytemap.Map, i int) (value []byte, closing int) {
	before, from := len(p.unescaped), i+1
	for passed := 0; ; {
		if i = marks.Next(i + 1); i < len(buf) && buf[i] != '"' {
			if passed++; passed < 3 {
				continue
			}
			// A value with several delimiters or line ends in it is prose, and has more.
			n := bytes.IndexByte(buf[i:], '"')
			if n < 0 {
				return nil, len(buf)
			}
			i += n
		}
		if i+1 >= len(buf) || buf[i+1] != '"' {
			if len(p.unescaped) == before {
				return buf[from:i:i], i
			}
			p.unescaped = append(p.unescaped, buf[from:i]...)
			return slices.Clip(p.unescaped[before:]), i
		}
		i++
		p.unescaped, from = append(p.unescaped, buf[from:i]...), i+1
	}
}

func (p *csvParser) note(fault csvFault, at int) {
	if p.fault == csvSound {
		p.fault, p.faultAt = fault, at
	}
}

// onlyDelimiters reports whether every field of the last record is NULL.
func (p *csvParser) onlyDelimiters(text []byte) bool {
	return len(text) == p.count-1 && p.fault == csvSound
}

// holdsRows reports whether a line of text other than the first would be a sound
// row by itself, in which case a quote that was left open has probably taken it in.
func holdsRows(d Dialect, text []byte) bool {
	p := newCSVParser(d, 0)
	var marks bytemap.Map
	_, text = cutCSVLine(text, d.CR)
	for len(text) > 0 {
		var line []byte
		line, text = cutCSVLine(text, d.CR)
		marks.Fill(line, d.Delimiter, '"')
		if end, _ := p.parse(line, marks, 0, true); end > 0 && p.fault == csvSound && p.count == len(d.Columns) {
			return true
		}
	}
	return false
}

// cutCSVLine cuts text after its first line end, in quotes or not.
func cutCSVLine(text []byte, cr bool) (line, rest []byte) {
	end := bytes.IndexByte(text, '\n')
	if cr {
		end = bytes.IndexAny(text, "\r\n")
	}
	if end < 0 {
		return text, nil
	}
	return text[:end+1], text[end+1:]
}
