package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/pkg/step"
)

// CSVRange is a part of a CSV file that begins where a record does. [SplitCSV]
// makes them; one with only an Input and a Dialect is the whole file.
type CSVRange struct {
	Range
	Dialect Dialect `json:"dialect"`
}

// Row is one record of a CSV file.
type Row struct {
	// Fields has a value for each of the dialect's columns. An empty one is nil, which
	// stands for NULL, unless it was quoted.
	Fields [][]byte
	Offset int64 // of its first byte in the unpacked, decoded input
}

// CSV reads the rows of r. Values arrive as they were written, spaces and quoted
// line ends included; a quote inside an unquoted field is data.
//
// Blank lines and rows of nothing but delimiters are passed over, but see
// [Dialect.NullRows]. In a file of one column an empty line is a NULL, unless
// only empty lines follow it.
//
// A row with the wrong number of fields, text after a closing quote or bytes that
// are not UTF-8 is rejected. If a broken quote has taken in lines that look like
// rows, the read fails instead, because they must not pass for a single reject.
//
// A Row is valid until its chunk commits.
func CSV(r CSVRange) step.Reader[Row, Offset] { return &keptRows{csvReader: newCSVReader(r)} }

// CSVInPlace is a faster [CSV] for a step that has no Concurrency, and whose processor
// keeps nothing of a row: the next Read changes it.
func CSVInPlace(r CSVRange) step.Reader[*Row, Offset] { return newCSVReader(r) }

func newCSVReader(r CSVRange) *csvReader {
	return &csvReader{span: r, windowReader: windowReader{size: textWindowSize}}
}

type keptRows struct {
	*csvReader
	room [][]byte // for the fields of the next rows
}

func (r *keptRows) Read(ctx context.Context) (Row, error) {
	row, err := r.csvReader.Read(ctx)
	if err != nil {
		return Row{}, err
	}
	count := len(row.Fields)
	if len(r.room) < count {
		r.room = make([][]byte, max(count, 1024))
	}
	fields, memory := r.room[:count:count], step.Buffer(ctx, len(r.origin.Raw))
	for i, value := range row.Fields {
		if value != nil {
			memory = append(memory, value...)
			fields[i], memory = slices.Clip(memory), memory[len(memory):]
		}
	}
	r.room = r.room[count:]
	return Row{fields, row.Offset}, nil
}

type csvReader struct {
	windowReader
	span   CSVRange
	env    *step.Env
	parser csvParser
	row    Row

	lossy    bool  // the decoder writes U+FFFD for bytes that it does not know
	textAt   int64 // the empty lines before this offset have text after them
	trailing bool  // only empty lines are left
}

func (r *csvReader) Open(ctx context.Context, env *step.Env, from Offset) error {
	d := r.span.Dialect
	if !canDelimit(d.Delimiter) {
		return errors.New("file.CSV needs a dialect from DetectDialect or SplitCSV")
	}
	r.env, r.parser = env, newCSVParser(d, len(d.Columns))
	r.row.Fields = r.parser.fields
	r.lossy, r.textAt, r.trailing = d.Encoding != "" && !strings.HasPrefix(d.Encoding, "utf-"), 0, false
	return r.open(ctx, env, r.span.Input, d.Encoding, max(d.Start, r.span.Start, from.Byte), d.Delimiter)
}

func (r *csvReader) Read(ctx context.Context) (*Row, error) {
	p := &r.parser
	for {
		at := r.offset()
		if r.span.End > 0 && at >= r.span.End || r.eof && r.pos == len(r.buf) {
			return nil, step.ErrEnd
		}
		r.origin.Position = at
		end, next := p.parse(r.buf, r.marks, r.pos, r.eof)
		if next < 0 && len(r.rest()) <= r.limit+len("\r\n") {
			if err := r.more(ctx, r.limit); err != nil {
				return nil, err
			}
			continue
		}
		if next < 0 || end-r.pos > r.limit || next-r.pos > r.limit+len("\r\n") {
			return nil, r.passLongRecord(ctx)
		}
		text := r.buf[r.pos:end]
		if p.fault != csvSound || p.count != len(r.span.Dialect.Columns) {
			r.pos = next
			if p.onlyDelimiters(text) || len(bytes.Trim(text, " \t")) == 0 {
				continue
			}
			r.origin.Raw = step.Keep(ctx, text)
			return nil, r.malformed(text)
		}
		if p.onlyDelimiters(text) {
			size := next - r.pos
			null, err := r.isNullRow(ctx)
			if err != nil {
				return nil, err
			}
			if text = r.rest()[:len(text)]; !null { // the window may have moved
				r.pos += size
				continue
			}
			next = r.pos + size
		}
		r.pos, r.row.Offset, r.origin.Raw = next, at, step.Keep(ctx, text)
		if !r.ascii && !r.isText(text) {
			return nil, r.badEncoding(&r.row)
		}
		return &r.row, nil
	}
}

// isText reports whether the bytes were valid in the file's encoding.
func (r *csvReader) isText(text []byte) bool {
	return utf8.Valid(text) && (!r.lossy || !bytes.ContainsRune(text, utf8.RuneError))
}

// isNullRow tells a row of NULLs, which the window is at, from a blank line.
func (r *csvReader) isNullRow(ctx context.Context) (bool, error) {
	d := r.span.Dialect
	switch {
	case d.CR && r.buf[r.pos] == '\n': // the second half of a CRLF
		return false, nil
	case d.NullRows || len(d.Columns) > 1:
		return d.NullRows, nil
	case r.trailing || r.offset() < r.textAt:
		return !r.trailing, nil
	}
	if len(bytes.TrimLeft(r.rest(), "\r\n")) == 0 && !r.eof {
		if err := r.more(ctx, 0); err != nil {
			return false, err
		}
	}
	ahead := r.textWindow
	if len(bytes.TrimLeft(r.rest(), "\r\n")) == 0 && !r.eof {
		// More empty lines than the window holds: a second one looks past them.
		content, err := openDecoded(ctx, r.env, r.span.Input, d.Encoding, r.offset())
		if err != nil {
			return false, err
		}
		defer content.Close()
		ahead = newTextWindow(content, r.offset(), make([]byte, 0, r.size), d.Delimiter)
	}
	if err := ahead.skip(ctx, "\r\n"); err != nil {
		return false, err
	}
	r.textAt, r.trailing = ahead.offset(), len(ahead.rest()) == 0
	return !r.trailing, nil
}

// passLongRecord moves past a record that is over the limit, without holding it.
func (r *csvReader) passLongRecord(ctx context.Context) error {
	head := r.rest()[:r.limit]
	r.keepHead(ctx, head)
	if !holdsRows(r.span.Dialect, head) {
		quoting, err := r.passRecord(ctx, r.span.Dialect, quoteOpens)
		if err != nil {
			return err
		}
		if quoting != inQuotes {
			return errTooLong(r.limit)
		}
	}
	return step.Hint(fmt.Errorf("%s: the row at %s %d has a quote that is not closed within the limit of %d bytes",
		r.origin.Input, r.origin.Unit, r.origin.Position, r.limit),
		"close or remove the quote, or raise --max-record-size if a value really is that long")
}

func (r *csvReader) malformed(text []byte) error {
	const mendQuote = `close the quote; a value that holds quotes must be quoted as a whole, with each of them doubled: "a ""b"" c"`
	p, d := &r.parser, r.span.Dialect
	place := fmt.Sprintf("%s %d", r.origin.Unit, r.origin.Position+int64(p.faultAt))
	var err error
	switch p.fault {
	case csvSound:
		return step.Reject(step.Hint(fmt.Errorf("the row has %d fields, not %d", p.count, len(d.Columns)),
			fmt.Sprintf("give it one field for each column, and put quotes around values that hold %q", d.Delimiter)))
	case csvStrayCR:
		return step.Reject(step.Hint(fmt.Errorf("the row has a carriage return outside quotes, at %s", place),
			"put quotes around the value, or save the file with one kind of line end"))
	case csvTextAfterQuote:
		err = fmt.Errorf("the quote at %s is closed in the middle of a field", place)
	case csvOpenQuote:
		err = fmt.Errorf("the quote at %s is never closed", place)
	}
	if holdsRows(d, text) {
		return step.Hint(fmt.Errorf("%s: %w, and takes in the rows below it", r.origin.Input, err), mendQuote)
	}
	return step.Reject(step.Hint(err, mendQuote))
}

func (r *csvReader) badEncoding(row *Row) error {
	column := 0
	for ; column < len(row.Fields)-1; column++ {
		if !r.isText(row.Fields[column]) {
			break
		}
	}
	encoding := "UTF-8"
	if r.lossy {
		encoding = r.span.Dialect.Encoding
	}
	return step.Reject(step.Hint(fmt.Errorf("column %q holds bytes that are not %s", r.span.Dialect.Columns[column], encoding), encodingHint))
}

const encodingHint = "name the file's encoding with --encoding, such as --encoding windows-1252, or save it as UTF-8"

func (r *csvReader) Checkpoint() Offset { return Offset{r.offset()} }

func (r *csvReader) Progress() int64 {
	if size := r.span.Size(); size > 0 {
		return min(r.offset()-r.span.Start, size) // decoded text may be longer than the file
	}
	return r.offset() - r.span.Start
}
