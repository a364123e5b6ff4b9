// Package load is the step that loads anyone's files into a table.
package load

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Mode says what becomes of the rows that a table already holds.
type Mode string

// The modes. With none, the table must be missing or empty.
const (
	Append  Mode = "append"
	Replace Mode = "replace"
	Upsert  Mode = "upsert"
)

// Spec is everything about a load but its files.
type Spec struct {
	Table  string   `json:"table" yaml:"table"` // named as in SQL
	Mode   Mode     `json:"mode,omitempty" yaml:"mode"`
	Key    []string `json:"key,omitempty" yaml:"key"`       // of an upsert
	Atomic bool     `json:"atomic,omitempty" yaml:"atomic"` // append all rows or none

	// Columns gives columns of the table their source: an input column, a JSON path
	// such as $.a.b[0], or $ for the whole record. The others are matched by name.
	Columns     map[string]string `json:"columns,omitempty" yaml:"columns"`
	Ignore      []string          `json:"ignore,omitempty" yaml:"ignore"`             // input columns to leave out
	IgnoreExtra bool              `json:"ignore_extra,omitempty" yaml:"ignore_extra"` // leave out all that have no column
	Types       map[string]string `json:"types,omitempty" yaml:"types"`               // for columns of a table that is created

	Format    string `json:"format,omitempty" yaml:"format"` // csv, tsv, jsonl or json; by default it is detected
	Delimiter string `json:"delimiter,omitempty" yaml:"delimiter"`
	Encoding  string `json:"encoding,omitempty" yaml:"encoding"`
	NoHeader  bool   `json:"no_header,omitempty" yaml:"no_header"`
	SkipRows  *int   `json:"skip_rows,omitempty" yaml:"skip_rows"`
	NullRows  bool   `json:"null_rows,omitempty" yaml:"null_rows"`
	Spaces    string `json:"spaces,omitempty" yaml:"spaces"` // keep or trim those around fields

	Nulls     []string `json:"nulls,omitempty" yaml:"nulls"`           // texts that stand for NULL
	DateOrder string   `json:"date_order,omitempty" yaml:"date_order"` // dmy, mdy or ymd
	FirstYear int      `json:"first_year,omitempty" yaml:"first_year"` // of the hundred that two digits can mean
	Decimal   string   `json:"decimal,omitempty" yaml:"decimal"`       // point or comma
	TimeZone  string   `json:"time_zone,omitempty" yaml:"time_zone"`   // of times that name none
	Round     bool     `json:"round,omitempty" yaml:"round"`           // let a column drop what it cannot hold

	// DryRun loads into staging only, and sets every bad record aside.
	DryRun bool `json:"dry_run,omitempty" yaml:"-"`
}

// Check reports the mistakes that show without a file or a database.
func (s Spec) Check() error {
	var problems []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	oneOf := func(what, value string, allowed ...string) {
		require(value == "" || slices.Contains(allowed, value), "the %s is %q, and must be one of: %s", what, value, strings.Join(allowed, ", "))
	}
	require(strings.TrimSpace(s.Table) != "", "a load needs a table")
	oneOf("mode", string(s.Mode), string(Append), string(Replace), string(Upsert))
	oneOf("format", s.Format, "csv", "tsv", "jsonl", "json")
	oneOf("date order", s.DateOrder, "dmy", "mdy", "ymd")
	oneOf("rule for spaces", s.Spaces, "keep", "trim")
	oneOf("decimal mark", s.Decimal, "point", "comma")
	if s.Mode == Upsert && len(s.Key) == 0 {
		problems = append(problems, step.Hint(errors.New("an upsert needs a key"), "name the columns by which a record finds its row with --key"))
	} else if s.Mode != Upsert && len(s.Key) > 0 {
		problems = append(problems, step.Hint(errors.New("a key goes only with the mode upsert"), "set --mode to upsert, or leave out --key"))
	}
	require(s.SkipRows == nil || *s.SkipRows >= 0, "the number of rows to skip cannot be negative")
	require(s.FirstYear == 0 || s.FirstYear >= 1000 && s.FirstYear <= 9900, "the first year must have four digits, such as 1950")
	for column, source := range s.Columns {
		_, err := parsePath(source)
		require(err == nil, "the source of column %q: %w", column, err)
	}
	for column, name := range s.Types {
		require(strings.TrimSpace(name) != "", "column %q is given no type", column)
	}
	return errors.Join(problems...)
}

// Repeatable reports whether running the load twice doubles nothing.
func (s Spec) Repeatable() bool { return s.Mode == Replace || s.Mode == Upsert || s.DryRun }

// Identity is what, with the files, tells one load from another.
func (s Spec) Identity() string {
	if s.DryRun {
		return s.Table + " (dry run)"
	}
	return s.Table
}

// Revision is what must not change when a run is resumed. It leaves out the options
// that a failure asks for, since they only let in records that were refused before.
func (s Spec) Revision() string {
	s.Mode = cmp.Or(s.Mode, Append)
	s.DateOrder, s.FirstYear, s.Round, s.Ignore, s.IgnoreExtra = "", 0, false, nil, false
	if s.Decimal == "point" {
		s.Decimal = ""
	}
	return asJSON(s)
}

func (s Spec) csvOptions() file.CSVOptions {
	options := file.CSVOptions{Delimiter: s.Delimiter, Encoding: s.Encoding, NoHeader: s.NoHeader, SkipRows: s.SkipRows, NullRows: s.NullRows}
	if s.Format == "tsv" {
		options.Delimiter = cmp.Or(s.Delimiter, "tab")
	}
	return options
}

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value) //nolint:errchkjson // only plain data is passed
	return string(text)
}
