package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/windrow-batch/windrow/pkg/step"
)

// Dialect is how one CSV or TSV file is written.
type Dialect struct {
	Delimiter byte   `json:"delimiter"`
	Encoding  string `json:"encoding,omitempty"` // empty for UTF-8
	CR        bool   `json:"cr,omitempty"`       // lines end in a carriage return alone
	// Columns are the header's names as written, so they may be empty or repeated;
	// without a header, column1, column2 and so on. An empty file has none.
	Columns []string `json:"columns"`
	Start   int64    `json:"start,omitempty"`   // the offset just after the header
	Skipped int      `json:"skipped,omitempty"` // lines above the header
	// NullRows makes a row of only delimiters a row of NULLs, as it is for COPY.
	// It is detected in what [CSVEncoder] writes.
	NullRows bool `json:"null_rows,omitempty"`
}

// Equal reports whether two dialects are the same in every respect.
func (d Dialect) Equal(other Dialect) bool {
	return d.Delimiter == other.Delimiter && d.Encoding == other.Encoding && d.CR == other.CR && d.Start == other.Start &&
		d.Skipped == other.Skipped && d.NullRows == other.NullRows && slices.Equal(d.Columns, other.Columns)
}

// CSVOptions settle what [DetectDialect] would otherwise work out.
type CSVOptions struct {
	Delimiter string `json:"delimiter,omitempty"` // one ASCII character, or "tab" (--delimiter)
	Encoding  string `json:"encoding,omitempty"`  // such as windows-1252 (--encoding)
	NoHeader  bool   `json:"no_header,omitempty"` // the first row is data (--no-header)
	// SkipRows is the number of lines above the header, or above the first row if
	// there is none. 0 says that there is no title (--skip-rows).
	SkipRows *int `json:"skip_rows,omitempty"`
	NullRows bool `json:"null_rows,omitempty"` // see Dialect
}

// dialectSample is how much of a file detection looks at.
const dialectSample = 1 << 20

// DetectDialect works out a dialect from the start of in: the delimiter (comma,
// semicolon, tab, pipe, or what a sep= line says), the title rows and the header.
// Where there are two readings it fails, with a hint that names the flag which
// settles it. A first row in which no field looks like a value is taken as the header.
func DetectDialect(ctx context.Context, env *step.Env, in Input, options CSVOptions) (Dialect, error) {
	head, encoding, err := readTextHead(ctx, env, in, options.Encoding)
	if err != nil {
		return Dialect{}, err
	}
	d, err := detectDialect(head, len(head) < dialectSample, formatExtension(in.Location) == ".tsv", options)
	if err != nil {
		return Dialect{}, fmt.Errorf("%s: %w", in.Location, err)
	}
	d.Encoding = encoding
	return d, nil
}

// readTextHead returns the start of in as UTF-8, and the encoding that it was decoded from.
func readTextHead(ctx context.Context, env *step.Env, in Input, encoding string) ([]byte, string, error) {
	if charset, err := htmlindex.Get(encoding); err == nil {
		if encoding, _ = htmlindex.Name(charset); encoding == "utf-8" {
			encoding = ""
		}
	}
	content, err := openDecoded(ctx, env, in, encoding, 0)
	if err != nil {
		return nil, "", err
	}
	defer content.Close()
	var head []byte
	var inMemory bool
	if held, ok := content.(interface{ Head(n int) ([]byte, bool) }); ok {
		head, inMemory = held.Head(dialectSample)
	}
	if !inMemory {
		head, err = io.ReadAll(io.LimitReader(content, dialectSample))
	}
	if err == nil && encoding == "" && (bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))) {
		return readTextHead(ctx, env, in, "utf-16") // the decoder follows the mark
	}
	return head, encoding, err
}

var excelSepLine = regexp.MustCompile(`^(?i:sep=([^"\r\n])|"sep=([^"\r\n])")[,;\t]*(?:\r*\n|\r|$)`)

func findSepLine(text []byte) [][]byte {
	if bytes.IndexByte(text[:min(len(text), len(`"sep=`)+1)], '=') < 0 {
		return nil
	}
	return excelSepLine.FindSubmatch(text)
}

func detectDialect(head []byte, whole, tsv bool, options CSVOptions) (Dialect, error) {
	text := bytes.TrimPrefix(head, byteOrderMark)
	if first, _ := cutCSVLine(text, true); bytes.IndexByte(first, 0) >= 0 {
		return Dialect{}, step.Hint(errors.New("it is binary, or text in UTF-16 without a byte order mark"),
			"if it is text, name its encoding, such as --encoding utf-16le; save a workbook as CSV first")
	}
	delimiter, err := parseDelimiter(options.Delimiter)
	if err != nil {
		return Dialect{}, err
	}
	cr, body := endsLinesInCR(text), text
	if line := findSepLine(text); line != nil {
		if body = text[len(line[0]):]; delimiter == 0 {
			if delimiter, err = parseDelimiter(string(line[1]) + string(line[2])); err != nil {
				return Dialect{}, err
			}
		}
	}
	if options.SkipRows != nil {
		rest := text
		for n := *options.SkipRows; n != 0; n-- {
			if n < 0 || len(rest) == 0 {
				return Dialect{}, step.Hint(fmt.Errorf("cannot skip %d lines at its start", *options.SkipRows),
					"give --skip-rows the number of lines above the header")
			}
			_, rest = cutCSVLine(rest, cr)
		}
		body = body[max(len(body)-len(rest), 0):]
	}

	m, _ := samplers.Get().(*sampler)
	defer m.release()
	sample := func(delimiter byte) csvSample {
		return m.sample(head, len(head)-len(body), whole, Dialect{Delimiter: delimiter, CR: cr}, 1)
	}
	var s csvSample
	if delimiter != 0 {
		s = sample(delimiter)
	} else if s, err = chooseDelimiter(head, sample, tsv); err != nil {
		return Dialect{}, err
	}
	if len(s.rows) == 0 {
		if !whole {
			return Dialect{}, step.Hint(errors.New("no row ends in its first megabyte"),
				"check that it is a CSV file, and that no quote in its first row is left open")
		}
		s.Start = int64(len(head))
		return s.Dialect, nil
	}
	first := 0
	if options.SkipRows == nil {
		if first, err = s.firstRow(options.NoHeader); err != nil {
			return Dialect{}, err
		}
	}
	return s.dialectFrom(first, options)
}

// dialectFrom completes the dialect of a table that begins with row first.
func (s csvSample) dialectFrom(first int, options CSVOptions) (Dialect, error) {
	d, row := s.Dialect, s.rows[first]
	d.Skipped, d.NullRows = s.linesAbove(row), options.NullRows
	if options.NoHeader {
		if d.Start = int64(row.start); d.NullRows || s.width == 1 {
			d.Start = int64(s.start) // the empty lines above it are rows
		}
		for i := range s.width {
			d.Columns = append(d.Columns, "column"+strconv.Itoa(i+1))
		}
		return d, nil
	}
	switch {
	case row.cells == nil:
		return Dialect{}, step.Hint(fmt.Errorf("line %d cannot be a header: it has a misplaced quote or carriage return, or too many fields", d.Skipped+1),
			"mend it, name the delimiter with --delimiter, or pass over a title with --skip-rows N")
	case !utf8.Valid(s.head[row.start:row.next]):
		return Dialect{}, step.Hint(errors.New("its header holds bytes that are not UTF-8"), encodingHint)
	}
	d.Columns, d.Start = row.cells, int64(row.next)
	d.NullRows = d.NullRows || s.exported
	return d, nil
}

func parseDelimiter(name string) (byte, error) {
	switch {
	case name == "":
		return 0, nil
	case name == `\t` || strings.EqualFold(name, "tab"):
		return '\t', nil
	case len(name) == 1 && canDelimit(name[0]):
		return name[0], nil
	}
	return 0, step.Hint(fmt.Errorf("%q cannot be a delimiter", name),
		"give --delimiter one ASCII character other than a quote or a line end, or the word tab")
}

func canDelimit(c byte) bool {
	return c != 0 && c < utf8.RuneSelf && c != '"' && c != '\r' && c != '\n'
}

// endsLinesInCR looks at the first line end, outside quotes if there is one.
func endsLinesInCR(text []byte) bool {
	end := bytes.IndexAny(text, "\r\n")
	quoted := false
	for i, c := range text {
		if c == '"' && (quoted || i == 0 || strings.IndexByte(usualDelimiters+`"`, text[i-1]) >= 0) {
			quoted = !quoted
		} else if !quoted && (c == '\r' || c == '\n') {
			end = i
			break
		}
	}
	return end >= 0 && !bytes.HasPrefix(bytes.TrimLeft(text[end:], "\r"), []byte("\n"))
}
