package file

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/windrow-batch/windrow/pkg/step"
)

// firstRow returns the index of the header, or of the first row if there is none.
// Lines are dropped as titles only if they cannot be rows of the table, and
// something shows that the row below them is a header. It deepens the sample if it must.
func (s *csvSample) firstRow(noHeader bool) (int, error) {
	top := s.rows[0]
	fits := top.width == s.width
	if fits && s.width > 1 && top.filled() == s.width && !isProse(top) && top.firstValue() < 0 {
		return 0, nil // as in most files, the rows below need no closer look
	}
	if noHeader {
		if fits || top.filled() > 1 {
			return 0, nil
		}
		return 0, s.titleOrNot(1, "a row")
	}
	*s = s.sampler.sample(s.head, s.start, s.whole, s.Dialect, maxSampleRows)
	if s.width == 1 {
		if below := s.otherLoneHeader(); below > 0 && !s.exported {
			return 0, s.titleOrNot(below, "the header")
		}
		return 0, s.checkHeader(0)
	}

	// The candidate is the first row that is as wide as the table and names most of it.
	below := 1 + slices.IndexFunc(s.rows[1:min(len(s.rows), maxTitleRows+1)], func(r sampleRow) bool {
		return len(r.cells) == s.width && r.filled() > 1 && !isProse(r)
	})
	switch {
	case below == 0 && (fits || top.filled() > 1):
		return 0, s.checkHeader(0)
	case below == 0:
		return 0, s.titleOrNot(1, "the header")
	}
	named := s.rows[below].firstValue() < 0
	typed := named && s.hasValuesUnder(below)
	titles := !slices.ContainsFunc(s.rows[:below], func(r sampleRow) bool {
		return r.filled() != 1 && (!isProse(r) || r.filled() == s.width) || r.filled() == 1 && r.firstValue() >= 0
	})
	setOff := isPhrase(top) && (fits || s.rows[below].start > s.rows[below-1].next)
	switch {
	case titles && (typed || named && setOff):
		return below, nil
	case fits && top.filled() > 1 && top.firstValue() < 0 && s.rows[below].filled() <= top.filled() && !isProse(top):
		return 0, nil // the row below names no more columns than this one
	case typed, titles && (named || !fits), !fits && named && top.filled() < 2:
		return 0, s.titleOrNot(below, "the header")
	}
	for i := below + 1; i < min(len(s.rows), maxTitleRows); i++ {
		if row := s.rows[i]; top.filled() < s.width && row.filled() == s.width && row.firstValue() < 0 && s.hasValuesUnder(i) &&
			row.filled() > s.rows[i-1].filled() && row.filled() > s.rows[below].filled() {
			return 0, s.titleOrNot(i, "the header")
		}
	}
	return 0, s.checkHeader(0)
}

// otherLoneHeader returns the index of a later line that could as well be the header
// of a file of one column, where shape tells nothing; or 0.
func (s csvSample) otherLoneHeader() int {
	const depth = 5
	for i := 1; i < min(len(s.rows), depth) && s.rows[i].firstValue() < 0; i++ {
		setOff := isPhrase(s.rows[0]) && s.rows[i].start > s.rows[i-1].next
		overValues := i+1 < len(s.rows) && s.rows[i+1].firstValue() >= 0 && s.hasValuesUnder(i)
		if setOff || overValues {
			return i
		}
	}
	return 0
}

func (s csvSample) titleOrNot(below int, what string) error {
	above := s.linesAbove(s.rows[0])
	hint := fmt.Sprintf("if it is %s, pass --skip-rows %d", what, above)
	if below < len(s.rows) {
		hint = fmt.Sprintf("if it is a title, pass --skip-rows %d; %s", s.linesAbove(s.rows[below]), hint)
	}
	if len(s.rows[0].cells) == 1 && s.width > 1 {
		hint += ", and for a file of one column a --delimiter that it does not hold"
	}
	line, _ := cutCSVLine(s.head[s.rows[0].start:], true)
	return step.Hint(fmt.Errorf("line %d, %.60q, could be a title or %s", above+1, strings.TrimSpace(string(line)), what), hint)
}

// checkHeader refuses to take what looks like data for a header.
func (s csvSample) checkHeader(i int) error {
	row := s.rows[i]
	value := row.firstValue()
	if value < 0 || s.exported && s.hasValuesUnder(i) {
		return nil
	}
	above := s.linesAbove(row)
	return step.Hint(fmt.Errorf("line %d could be the header or a row: %.40q looks like a value, not a name", above+1, row.cells[value]),
		fmt.Sprintf("if it is a row, pass --no-header; if it is the header, --skip-rows %d; to pass over titles, --skip-rows N", above))
}

// valuePattern matches numbers, amounts, dates, times, UUIDs and e-mail addresses.
var valuePattern = regexp.MustCompile(`^\s*(?:[-+(]?[$€£]?\.?\d[-+\d.,:/ TZeE]*[%)€]?|[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|[^@\s]+@[^@\s]+\.\w+)\s*$`)

func looksLikeValue(cell string) bool {
	return strings.ContainsAny(cell, "0123456789-@") && valuePattern.MatchString(cell)
}

// firstValue returns the index of a cell that looks like data, or -1. Years that
// follow one another, after a name, are names.
func (r sampleRow) firstValue() int {
	year := func(i int) int {
		if i > 0 && i < len(r.cells) {
			if n, err := strconv.Atoi(r.cells[i]); err == nil && n >= 1800 && n <= 2200 {
				return n
			}
		}
		return -2
	}
	for i, cell := range r.cells {
		if looksLikeValue(cell) && year(i)+1 != year(i+1) && year(i)-1 != year(i-1) {
			return i
		}
	}
	return -1
}

// hasValuesUnder reports whether some column that row i names holds only values below it.
func (s csvSample) hasValuesUnder(i int) bool {
	for column, name := range s.rows[i].cells {
		values, others := 0, 0
		for _, row := range s.rows[i+1:] {
			switch {
			case len(row.cells) != len(s.rows[i].cells) || row.cells[column] == "":
			case looksLikeValue(row.cells[column]):
				values++
			default:
				others++
			}
		}
		if name != "" && values > 9*others {
			return true
		}
	}
	return false
}

// isPhrase reports whether r begins with several words, as a title does.
func isPhrase(r sampleRow) bool {
	return len(r.cells) > 0 && strings.Contains(strings.TrimSpace(r.cells[0]), " ")
}

// isProse reports whether r is a phrase that its own commas have divided.
func isProse(r sampleRow) bool {
	return isPhrase(r) && r.filled() > 1 &&
		!slices.ContainsFunc(r.cells[1:], func(cell string) bool { return cell != "" && cell[0] != ' ' })
}
