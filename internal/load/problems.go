package load

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Problem is the rejects that share a column and a reason.
type Problem struct {
	Column  string `json:"column,omitempty"`
	Reason  string `json:"reason"`
	Count   int64  `json:"count"`
	First   string `json:"first"`   // the place of the first
	Example string `json:"example"` // what is particular to it
}

// Problems are ordered by column.
type Problems []Problem

var (
	aboutColumn = regexp.MustCompile(`^(?:column|null value in column) ("(?:[^"\\]|\\.)*")(?:: )?`)
	particulars = regexp.MustCompile(`^(?:value )?".*" is | at byte \d+| after \d+ bytes`)
)

// Add counts one reject.
func (ps *Problems) Add(reason, place string) {
	const most = 200 // a trigger may word every refusal differently
	p := Problem{First: place}
	if m := aboutColumn.FindStringSubmatch(reason); m != nil {
		if p.Column, _ = strconv.Unquote(m[1]); strings.HasPrefix(reason, "column") {
			reason = reason[len(m[0]):]
		}
	}
	general, example, _ := strings.Cut(reason, ": ")
	p.Reason, p.Example = particulars.ReplaceAllString(general, ""), cmp.Or(example, general)
	order := func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Column, b.Column), cmp.Compare(a.Reason, b.Reason))
	}
	i, found := slices.BinarySearchFunc(*ps, p, order)
	if !found && len(*ps) >= most {
		p.Column, p.Reason = "", "other reasons"
		i, found = slices.BinarySearchFunc(*ps, p, order)
	}
	if !found {
		*ps = slices.Insert(*ps, i, p)
	}
	(*ps)[i].Count++
}
