package arxiv

import (
	"context"
	"fmt"

	"github.com/windrow-batch/windrow/pkg/file"
)

// The members of a record that an article is made of.
const (
	id = iota
	doi
	journalRef
	categories
	title
	authors
	abstract
)

var fields = [...]struct {
	member, column string
	required       bool
}{
	id:         {"id", "arxiv_id", true},
	doi:        {"doi", "doi", false},
	journalRef: {"journal-ref", "journal_ref", false},
	categories: {"categories", "categories", false},
	title:      {"title", "title", true},
	authors:    {"authors", "authors", true},
	abstract:   {"abstract", "abstract_text", true},
}

// record holds those members, as parts of the line.
type record [len(fields)]file.Value

// parseRecord checks a whole line. Of a repeated member the last counts, as in Postgres.
func parseRecord(line []byte) (rec record, err error) {
	err = file.EachMember(line, func(name []byte, value file.Value) {
		for i := range fields {
			if member := fields[i].member; len(name) == len(member) && name[0] == member[0] && string(name) == member {
				rec[i] = value
				return
			}
		}
	})
	return rec, err
}

// check says why the record would not make an article.
func (rec *record) check(ctx context.Context) error {
	for i, value := range rec {
		if fields[i].required && value.IsNull() {
			return fmt.Errorf("%q is missing or null", fields[i].member)
		}
		if err := value.CheckText(ctx); err != nil {
			return fmt.Errorf("%q: %w", fields[i].member, err)
		}
	}
	return nil
}

func (rec *record) texts(ctx context.Context) (texts [len(fields)][]byte, err error) {
	for i, value := range rec {
		if texts[i], err = value.Text(ctx); err != nil {
			return texts, fmt.Errorf("%q: %w", fields[i].member, err)
		}
	}
	return texts, nil
}
