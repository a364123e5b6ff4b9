// Package arxiv loads the arXiv metadata snapshot. It uses only Windrow's public
// packages, and is meant to be read as an example of them.
package arxiv

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Params are the parameters of [Job].
type Params struct {
	File   file.Input `json:"file" param:"required" help:"the snapshot: JSON Lines, plain or zipped"`
	Keep   string     `json:"keep" default:"doi" oneof:"doi,all" help:"which records to keep: those with a DOI, or all"`
	Schema string     `json:"schema" help:"where the tables go; created if it is missing"`
}

// Job replaces both tables with what the snapshot holds.
var Job = job.New("arxiv",
	pg.Replace(bothTables,
		partition.Each(splitSnapshot, importRaw),
		partition.Each(splitStaged, buildArticles),
	),
).With(job.Options{Summary: "Load the arXiv metadata snapshot", Repeatable: true}).Validate(checkSnapshot)

func checkSnapshot(ctx context.Context, env *step.Env, p Params) error {
	return file.CheckJSONLines(ctx, env, p.File)
}

func bothTables(_ context.Context, _ *step.Env, p Params) ([]pg.Table, error) {
	everyDOI := p.Keep != "all"
	return []pg.Table{rawTable(p.Schema, everyDOI), articleTable(p.Schema, everyDOI)}, nil
}

func splitSnapshot(ctx context.Context, env *step.Env, p Params) ([]share, error) {
	ranges, err := file.Split(ctx, env, p.File)
	shares := make([]share, len(ranges))
	for i, r := range ranges {
		shares[i] = share{Range: r, KeepAll: p.Keep == "all"}
	}
	return shares, err
}

func splitStaged(ctx context.Context, env *step.Env, p Params) ([]pg.Keys, error) {
	return splitRaw(ctx, env, ArticleParams{Schema: p.Schema})
}

// ArticleParams are the parameters of [ArticlesJob].
type ArticleParams struct {
	Schema string `json:"schema" help:"where the tables are"`
}

// ArticlesJob runs the second step alone, from the raw table as it stands.
var ArticlesJob = job.New("arxiv-articles",
	pg.Replace(articlesLikeRaw, partition.Each(splitRaw, buildArticles)),
).With(job.Options{Summary: "Build the articles again from the raw table", Repeatable: true})

// articlesLikeRaw lets an article lack a DOI if a raw entry may.
func articlesLikeRaw(ctx context.Context, env *step.Env, p ArticleParams) ([]pg.Table, error) {
	var everyDOI bool
	raw := pg.Name(p.Schema, rawName)
	err := env.DB.QueryRow(ctx, `SELECT attnotnull FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = 'doi'`, raw).Scan(&everyDOI)
	if errors.Is(err, pgx.ErrNoRows) {
		err = step.Hint(fmt.Errorf("there is no table %s to read", raw), "load the snapshot first: manager run arxiv file=...")
	}
	return []pg.Table{articleTable(p.Schema, everyDOI)}, err
}

func splitRaw(ctx context.Context, env *step.Env, p ArticleParams) ([]pg.Keys, error) {
	return pg.Split(ctx, env, pg.Source{Table: pg.Name(p.Schema, rawName), Key: "id"})
}

func doiColumn(everyDOI bool) string {
	if everyDOI {
		return "doi text NOT NULL"
	}
	return "doi text"
}
