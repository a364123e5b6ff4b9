package file

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/internal/bytemap"
	"github.com/windrow-batch/windrow/pkg/step"
)

const (
	usualDelimiters = ",;\t|"
	maxSampleRows   = 200
	maxTitleRows    = 30
	maxCSVColumns   = 16384 // as many as a spreadsheet has
)

// csvSample is the start of a file, cut by one delimiter.
type csvSample struct {
	Dialect
	head  []byte
	start int         // where in head the cutting began
	rows  []sampleRow // that are not blank
	width int         // of most rows
	fit   int         // how many have it
}

type sampleRow struct {
	cells       []string // nil if the row is malformed
	start, next int
	plain       bool // CSVEncoder would have written it so
}

func sampleCSV(head []byte, start int, whole bool, d Dialect) csvSample {
	s := csvSample{Dialect: d, head: head, start: start}
	p := newCSVParser(d, min(bytes.Count(head, []byte{d.Delimiter})+1, maxCSVColumns))
	var marks bytemap.Map
	marks.Fill(head, d.Delimiter, '"')
	var encoded []byte
	for start < len(head) && len(s.rows) < maxSampleRows {
		end, next := p.parse(head, marks, start, whole)
		if next < 0 {
			break
		}
		text, row := head[start:end], sampleRow{start: start, next: next}
		if start = next; p.onlyDelimiters(text) || len(bytes.Trim(text, " \t")) == 0 {
			continue
		}
		if p.fault == csvSound && p.count <= maxCSVColumns {
			values := p.fields[:p.count]
			row.cells = make([]string, len(values))
			for i, value := range values {
				row.cells[i] = string(value)
			}
			encoded = CSVEncoder{Delimiter: d.Delimiter}.AppendRow(encoded[:0], values)
			row.plain = bytes.Equal(encoded, head[row.start:next])
		}
		s.rows = append(s.rows, row)
	}
	s.measure()
	return s
}

// measure finds the usual width; of two that are as usual, the one that comes first.
// Undivided lines at the top do not count, as there may be more of them than rows.
func (s *csvSample) measure() {
	rows := s.rows
	if divided := slices.IndexFunc(rows, func(r sampleRow) bool { return len(r.cells) > 1 }); divided > 0 && divided <= maxTitleRows {
		rows = rows[divided:]
	}
	counts := map[int]int{}
	for _, row := range rows {
		counts[len(row.cells)]++
	}
	s.width = 1
	for _, row := range rows {
		if width := len(row.cells); width > 0 && counts[width] > s.fit {
			s.width, s.fit = width, counts[width]
		}
	}
}

// chooseDelimiter takes the delimiter that divides the most rows alike.
func chooseDelimiter(head []byte, sample func(delimiter byte) csvSample, tsv bool) (csvSample, error) {
	var dividing []csvSample
	for _, delimiter := range []byte(usualDelimiters) {
		if bytes.IndexByte(head, delimiter) < 0 {
			continue
		}
		s := sample(delimiter)
		if tsv && delimiter == '\t' && s.dividesFirstRow() {
			return s, nil
		}
		if s.width > 1 || len(s.rows) > 0 && len(s.rows[0].cells) > 1 {
			dividing = append(dividing, s)
		}
	}
	if len(dividing) == 0 {
		if tsv {
			return sample('\t'), nil
		}
		return sample(','), nil
	}
	score := func(s csvSample) int { return s.fit * min(s.width-1, 1) }
	slices.SortStableFunc(dividing, func(a, b csvSample) int { return score(b) - score(a) })
	best := dividing[0]
	for _, other := range dividing[1:] {
		if score(other) == score(best) || other.dividesFirstRow() && !best.dividesFirstRow() {
			return best, step.Hint(fmt.Errorf("its fields could be divided by %q or by %q", best.Delimiter, other.Delimiter),
				fmt.Sprintf("say which, with --delimiter %q or --delimiter %q", best.Delimiter, other.Delimiter))
		}
	}
	return best, nil
}

func (s csvSample) dividesFirstRow() bool { return s.width > 1 && len(s.rows[0].cells) == s.width }

func (s csvSample) linesAbove(row sampleRow) (lines int) {
	for text := bytes.TrimPrefix(s.head[:row.start], byteOrderMark); len(text) > 0; lines++ {
		_, text = cutCSVLine(text, s.CR)
	}
	return lines
}

// isExport reports whether the file is written just as CSVEncoder writes one.
func (s csvSample) isExport() bool {
	header := CSVEncoder{Delimiter: s.Delimiter}.AppendHeader(nil, s.rows[0].cells)
	return bytes.HasPrefix(s.head, header) && !slices.ContainsFunc(s.rows[1:], func(r sampleRow) bool { return !r.plain })
}

func (r sampleRow) filled() (n int) {
	for _, cell := range r.cells {
		if strings.TrimSpace(cell) != "" {
			n++
		}
	}
	return n
}
