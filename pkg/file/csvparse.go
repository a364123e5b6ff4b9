package file

import (
	"bytes"
	"encoding/binary"

	"github.com/windrow-batch/windrow/internal/bytemap"
)

// Row is one record of a CSV file. It is valid until its chunk commits.
type Row struct {
	Offset int64 // of its first byte in the unpacked, decoded input

	data  []byte // the record as written, then the values that had doubled quotes
	spans []byte // a fieldSpan for each field; bytes, so that they can lie in chunk memory
}

// Len is the number of fields, which is that of the dialect's columns.
func (r *Row) Len() int { return len(r.spans) / fieldSpanSize }

// Field returns the value of field i, counted from 0. An empty field is nil,
// which stands for NULL, unless it was quoted.
func (r *Row) Field(i int) []byte {
	span := binary.LittleEndian.Uint64(r.spans[i*fieldSpanSize:])
	if span == 0 {
		return nil
	}
	return r.data[uint32(span) : span>>32 : span>>32]
}

// A field's span is the start and the end of its value in the record. 0 is NULL.
const fieldSpanSize = 8

func fieldSpan(start, end int) uint64 { return uint64(start) | uint64(end)<<32 }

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
	cr        bool   // a carriage return ends a line by itself
	spans     []byte // fields for which it has no room are only counted

	// Of the last record:
	count   int
	doubled bool // some value holds a doubled quote
	fault   csvFault
	faultAt int // the index in the record of the opening quote or the stray byte
}

func newCSVParser(d Dialect, fields int) csvParser {
	return csvParser{delimiter: d.Delimiter, cr: d.CR, spans: make([]byte, fields*fieldSpanSize)}
}

// parse reads the record that begins at buf[start]. It returns where its text
// ends and where the next record begins, which is -1 if more input is needed.
func (p *csvParser) parse(buf []byte, marks bytemap.Map, start int, eof bool) (end, next int) {
	p.doubled, p.fault = false, csvSound
	delimiter, spans := p.delimiter, p.spans
	for i, count := start, 0; ; i++ {
		var span uint64
		from := i
		i = marks.Next(i)
		switch {
		case i < len(buf) && buf[i] == delimiter: // the common case
		case i == from && i < len(buf) && buf[i] == '"':
			if i = p.closingQuote(buf, marks, i); i == len(buf) {
				p.fault, p.faultAt = csvOpenQuote, from-start // which outweighs any other
				break
			}
			span = fieldSpan(from+1-start, i-start)
			if i++; i < len(buf) && !endsField(buf[i], delimiter) {
				p.note(csvTextAfterQuote, from-start)
			}
			fallthrough
		default:
			for i < len(buf) && !endsField(buf[i], delimiter) {
				i = marks.Next(i + 1)
			}
		}
		if span == 0 && i > from {
			span = fieldSpan(from-start, i-start)
		}
		if len(spans) >= fieldSpanSize {
			binary.LittleEndian.PutUint64(spans, span)
			spans = spans[fieldSpanSize:]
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

// closingQuote returns the index of the quote that closes the one at i, or len(buf).
func (p *csvParser) closingQuote(buf []byte, marks bytemap.Map, i int) int {
	for {
		if i = marks.Next(i + 1); i < len(buf) && buf[i] != '"' {
			// A value with one delimiter or line end in it is prose, and has more.
			n := bytes.IndexByte(buf[i:], '"')
			if n < 0 {
				return len(buf)
			}
			i += n
		}
		if i+1 >= len(buf) || buf[i+1] != '"' {
			return i
		}
		p.doubled = true
		i++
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

// rowSize is the memory that row needs.
func (p *csvParser) rowSize(text []byte) int {
	if p.doubled {
		return len(p.spans) + 2*len(text)
	}
	return len(p.spans) + len(text)
}

// row copies the last record, whose text is given, into memory.
func (p *csvParser) row(memory, text []byte) (spans, data []byte) {
	size := min(len(p.spans), p.count*fieldSpanSize)
	memory = append(append(memory, p.spans[:size]...), text...)
	spans, data = memory[:size], memory[size:]
	if !p.doubled {
		return spans, data
	}
	for at := 0; at < size; at += fieldSpanSize {
		span := binary.LittleEndian.Uint64(spans[at:])
		start, from := uint32(span), len(data)
		if start == 0 || text[start-1] != '"' {
			continue
		}
		value := text[start : span>>32]
		for quote := bytes.IndexByte(value, '"'); quote >= 0; quote = bytes.IndexByte(value, '"') {
			data, value = append(data, value[:quote+1]...), value[quote+2:]
		}
		if len(data) > from {
			data = append(data, value...)
			binary.LittleEndian.PutUint64(spans[at:], fieldSpan(from, len(data)))
		}
	}
	return spans, data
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
