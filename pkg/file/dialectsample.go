package file

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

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
	sampler *sampler
	head    []byte
	whole   bool        // head is all of the file
	start   int         // where in head the cutting began
	rows    []sampleRow // that are not blank
	width   int         // of most rows
	fit     int         // how many have it
	// exported says that the file is written just as CSVEncoder writes one.
	exported bool
}

type sampleRow struct {
	width       int      // 0 if the row is malformed
	cells       []string // nil then too, and below the depth of the sample
	start, next int
}

// sampler has the memory for the samples of one file, and then serves the next.
type sampler struct {
	marks  bytemap.Map
	rows   []sampleRow // of all the samples
	fields [16][]byte
}

var samplers = sync.Pool{New: func() any { return new(sampler) }}

func (m *sampler) release() {
	clear(m.rows)
	clear(m.fields[:])
	m.rows = m.rows[:0]
	samplers.Put(m)
}

// sample measures the first rows, and keeps the cells of as many as depth.
func (m *sampler) sample(head []byte, start int, whole bool, d Dialect, depth int) csvSample {
	s := csvSample{Dialect: d, sampler: m, head: head, whole: whole, start: start}
	m.rows = slices.Grow(m.rows, maxSampleRows)
	s.rows = m.rows[len(m.rows):]
	p, encoder := newCSVParser(d, 0), CSVEncoder{Delimiter: d.Delimiter}
	p.fields = m.fields[:]
	m.marks.Fill(head, d.Delimiter, '"')
	var encoded []byte
	for start < len(head) && len(s.rows) < maxSampleRows {
		end, next := p.parse(head, m.marks, start, whole)
		if next < 0 {
			break
		}
		if p.count > len(p.fields) && p.count <= maxCSVColumns {
			p = newCSVParser(d, p.count)
			continue
		}
		text, row := head[start:end], sampleRow{start: start, next: next}
		if start = next; p.onlyDelimiters(text) || isBlank(text) {
			continue
		}
		if p.fault == csvSound && p.count <= maxCSVColumns {
			row.width = p.count
		}
		values := p.fields[:row.width]
		if len(s.rows) < depth && row.width > 0 {
			row.cells = make([]string, len(values))
			for i, value := range values {
				row.cells[i] = string(value)
			}
		}
		if len(s.rows) == 0 {
			s.exported = head[0] == '"' && bytes.HasPrefix(head, encoder.AppendHeader(nil, row.cells))
		} else if s.exported {
			encoded = encoder.AppendRow(encoded[:0], values)
			s.exported = bytes.Equal(encoded, head[row.start:next])
		}
		s.rows = append(s.rows, row)
	}
	m.rows = m.rows[:len(m.rows)+len(s.rows)]
	s.measure()
	return s
}

func isBlank(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c != ' ' && c != '\t' })
}

// measure finds the usual width; of two that are as usual, the one that comes first.
// Undivided lines at the top do not count, as there may be more of them than rows.
func (s *csvSample) measure() {
	rows := s.rows
	if divided := slices.IndexFunc(rows, func(r sampleRow) bool { return r.width > 1 }); divided > 0 && divided <= maxTitleRows {
		rows = rows[divided:]
	}
	if len(rows) > 0 && rows[0].width > 0 && !slices.ContainsFunc(rows, func(r sampleRow) bool { return r.width != rows[0].width }) {
		s.width, s.fit = rows[0].width, len(rows)
		return
	}
	counts := map[int]int{}
	for _, row := range rows {
		counts[row.width]++
	}
	s.width = 1
	for _, row := range rows {
		if row.width > 0 && counts[row.width] > s.fit {
			s.width, s.fit = row.width, counts[row.width]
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
		if s.width > 1 || len(s.rows) > 0 && s.rows[0].width > 1 {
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

func (s csvSample) dividesFirstRow() bool { return s.width > 1 && s.rows[0].width == s.width }

func (s csvSample) linesAbove(row sampleRow) (lines int) {
	for text := bytes.TrimPrefix(s.head[:row.start], byteOrderMark); len(text) > 0; lines++ {
		_, text = cutCSVLine(text, s.CR)
	}
	return lines
}

func (r sampleRow) filled() (n int) {
	for _, cell := range r.cells {
		if strings.TrimSpace(cell) != "" {
			n++
		}
	}
	return n
}
