// Package export writes a table or a query to CSV or JSON Lines files, as of one moment.
package export

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/windrow-batch/windrow/pkg/step"
)

// Spec is every option of an export. It needs Out, and either Table or Query.
type Spec struct {
	// Table is a table or a view, named as in SQL.
	Table string `json:"table,omitempty" yaml:"table"`
	// Query is one SELECT, which may change nothing. Args are its $1, $2 and so on.
	Query string   `json:"query,omitempty" yaml:"query"`
	Args  []string `json:"args,omitempty"  yaml:"-"`
	// Columns is those to write, in this order. By default it is all.
	Columns []string `json:"columns,omitempty" yaml:"columns"`
	// Key is the columns by which rows are ordered and shared out between
	// partitions. They need not be unique. A table's default is its primary key.
	Key []string `json:"key,omitempty" yaml:"key"`
	// Unchanging declares that nothing writes to the source, so that an export
	// whose snapshot is lost may go on under a new one.
	Unchanging bool `json:"unchanging,omitempty" yaml:"unchanging"`

	// Out names the file. It ends in .csv, .tsv or .jsonl, and then perhaps in .gz or .zst.
	Out string `json:"out" yaml:"out"`
	// ItemsPerFile is how many rows each file but the last holds; 0 makes one file.
	ItemsPerFile int `json:"items_per_file,omitempty" yaml:"items_per_file"`
	// Spreadsheet writes the flavour of CSV in which no cell runs as a formula.
	Spreadsheet bool `json:"spreadsheet,omitempty" yaml:"spreadsheet"`
	// Overwrite replaces an earlier export to Out.
	Overwrite bool `json:"overwrite,omitempty" yaml:"overwrite"`
}

// Identity returns s without the options that may change when a run is resumed.
func (s Spec) Identity() Spec {
	s.Overwrite = false
	return s
}

// Check says what is wrong with s, as far as that shows without a database.
func (s Spec) Check() error {
	switch {
	case (s.Table == "") == (strings.TrimSpace(s.Query) == ""):
		return errors.New("an export needs either a table or a query")
	case s.Table != "" && len(s.Args) > 0:
		return errors.New("only a query takes arguments")
	case s.Out == "":
		return step.Hint(errors.New("an export needs a file to write"), "name one with --out, such as out/orders.csv")
	case s.format() == "":
		return step.Hint(fmt.Errorf("the name %s does not say which format to write", s.Out),
			"end it in .csv, .tsv or .jsonl, and add .gz or .zst to compress it")
	case s.ItemsPerFile < 0:
		return errors.New("the number of items per file is negative")
	case s.Spreadsheet && s.format() == formatJSONLines:
		return fmt.Errorf("the spreadsheet flavour is one of CSV, and %s is JSON Lines", s.Out)
	}
	return nil
}

type format string

const (
	formatCSV       format = "csv"
	formatTSV       format = "tsv"
	formatJSONLines format = "jsonl"
)

var formats = map[string]format{".csv": formatCSV, ".tsv": formatTSV, ".jsonl": formatJSONLines, ".ndjson": formatJSONLines}

// format is what Out asks for, or "".
func (s Spec) format() format {
	name := strings.ToLower(s.Out)
	if ext := filepath.Ext(name); ext == ".gz" || ext == ".zst" {
		name = strings.TrimSuffix(name, ext)
	}
	return formats[filepath.Ext(name)]
}
