package arxiv

import (
	"context"

	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Step 2: the raw table's rows become articles.

const articleName = "arxiv_article_entry"

func articleTable(schema string, everyDOI bool) pg.Table {
	return pg.Table{Schema: schema, Name: articleName, Maker: "arxiv", Columns: `
		raw_id bigint PRIMARY KEY, arxiv_id text NOT NULL, ` + doiColumn(everyDOI) + `, journal_ref text,
		categories text, title text NOT NULL, authors text NOT NULL, abstract_text text NOT NULL`}
}

var buildArticles = step.Chunk("build-articles", func(keys pg.Keys) step.Pipeline {
	return step.Pipe(pg.Select(keys, "id, text_json", scanRaw), parseArticle, pg.Copy(articleName, article.fill))
})

func scanRaw(f *pg.Fields) rawEntry { return rawEntry{id: f.Int64(), json: f.Bytes()} }

type article struct {
	rawID int64
	texts [len(fields)][]byte
}

func parseArticle(ctx context.Context, raw rawEntry) (article, error) {
	a := article{rawID: raw.id}
	rec, err := parseRecord(raw.json)
	if err == nil {
		a.texts, err = rec.texts(ctx)
	}
	return a, step.Reject(err)
}

func (a article) fill(row *pg.Row) {
	row.Int64("raw_id", a.rawID)
	for i := range fields {
		row.TextOrNull(fields[i].column, a.texts[i])
	}
}
