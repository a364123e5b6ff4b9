package jobfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Mistake is one thing that is wrong with a job file. Lines and columns count from 1.
type Mistake struct {
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
}

// Mistakes is all that is wrong with a job file, in the order of its lines.
type Mistakes struct {
	File string    `json:"file"`
	List []Mistake `json:"mistakes"`
}

func (m *Mistakes) Error() string {
	lines := []string{fmt.Sprintf("mistakes in the job file (%d):", len(m.List))}
	for _, one := range m.List {
		lines = append(lines, fmt.Sprintf("%s:%d:%d: %s", m.File, one.Line, one.Column, one.Message))
	}
	return strings.Join(lines, "\n")
}

func (m *Mistakes) add(line, column int, format string, args ...any) {
	if one := (Mistake{line, column, fmt.Sprintf(format, args...)}); !slices.Contains(m.List, one) {
		m.List = append(m.List, one)
	}
}

func (m *Mistakes) err() error {
	if len(m.List) == 0 {
		return nil
	}
	slices.SortStableFunc(m.List, func(a, b Mistake) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return flow.Refuse(m)
}

func (r *reader) mistake(at *yaml.Node, format string, args ...any) {
	r.mistakes.add(at.Line, at.Column, format, args...)
}

// locate finds a byte of a value in the file. Where YAML has folded or unescaped the
// value, it is the value's beginning.
func (r *reader) locate(n *yaml.Node, offset int) (line, column int) {
	start := strings.LastIndexByte(n.Value[:offset], '\n') + 1
	text, _, _ := strings.Cut(n.Value[start:], "\n")
	if line = n.Line; n.Style&yaml.LiteralStyle != 0 {
		line += 1 + strings.Count(n.Value[:offset], "\n")
	}
	if line <= len(r.lines) {
		if at := strings.LastIndex(r.lines[line-1], text); at >= 0 {
			return line, 1 + utf8.RuneCountInString(r.lines[line-1][:at+offset-start])
		}
	}
	return n.Line, n.Column
}
