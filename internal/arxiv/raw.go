package arxiv

import (
	"context"
	"errors"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Step 1: the snapshot's lines go to the raw table as they are.

const rawName = "raw_arxiv_entry"

func rawTable(schema string, everyDOI bool) pg.Table {
	return pg.Table{Schema: schema, Name: rawName, Columns: "id bigint PRIMARY KEY, " + doiColumn(everyDOI) + ", text_json text NOT NULL"}
}

// share is one partition's part of the snapshot.
type share struct {
	file.Range
	KeepAll bool `json:"keep_all,omitempty"`
}

var importRaw = step.Chunk("import-raw", func(s share) step.Pipeline {
	return step.Pipe(file.Lines(s.Range), s.parse, pg.Copy(rawName, rawEntry.fill))
})

type rawEntry struct {
	id   int64 // the record's byte offset in the snapshot
	doi  []byte
	json []byte
}

func (s share) parse(ctx context.Context, line file.Line) (rawEntry, error) {
	rec, err := parseRecord(line.Bytes)
	if line.Open && (errors.Is(err, file.ErrCutShort) || line.Bytes[len(line.Bytes)-1] == 0) {
		// Not a reject: an unknown number of records is missing with it.
		return rawEntry{}, step.Hint(errors.New("the file ends in the middle of this record, as after a broken download"),
			"download it again; to load what there is, add a line end to the file and allow a reject with --max-rejects")
	}
	if err != nil {
		return rawEntry{}, step.Reject(err)
	}
	if !s.KeepAll && (rec[doi].IsNull() || string(rec[doi].Raw) == `""`) {
		return rawEntry{}, step.ErrFilter
	}
	// What would not make an article is refused now, while its line is known.
	if err := rec.check(ctx); err != nil {
		return rawEntry{}, step.Reject(err)
	}
	text, err := rec[doi].Text(ctx)
	return rawEntry{id: line.Offset, doi: text, json: line.Bytes}, step.Reject(err)
}

func (e rawEntry) fill(row *pg.Row) {
	row.Int64("id", e.id)
	row.TextOrNull("doi", e.doi)
	row.TextBytes("text_json", e.json)
}
