// Package jobs holds the jobs of the program with which the tests stand in for a user's.
package jobs

import (
	"context"
	"errors"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Item is a line of the input of the jobs split and roll.
type Item struct {
	ID   int64  `json:"id"`
	Note string `json:"note"`
}

type fileParams struct {
	File file.Input `json:"file" param:"required"`
}

func ranges(ctx context.Context, env *step.Env, p fileParams) ([]file.Range, error) {
	return file.Split(ctx, env, p.File)
}

// SplitTables creates the tables of the job split. They have no keys, so a doubled row stays.
const SplitTables = `CREATE TABLE evens (id bigint, note text); CREATE TABLE odds (LIKE evens); CREATE TABLE totals (evens bigint, odds bigint)`

// split sorts items into two tables at once, rejects every 101st, and then counts the rows.
var split = job.New("split",
	job.Parallel(sortInto("evens", 0), sortInto("odds", 1)),
	pg.Exec[fileParams]("total", `INSERT INTO totals SELECT (SELECT count(*) FROM evens), (SELECT count(*) FROM odds)`),
)

func sortInto(table string, remainder int64) step.Step[fileParams] {
	choose := func(_ context.Context, item Item) (Item, error) {
		switch {
		case item.ID%2 != remainder:
			return item, step.ErrFilter
		case item.ID%101 == 0:
			return item, step.Reject(errors.New("unlucky"))
		}
		return item, nil
	}
	return partition.Each(ranges, step.Chunk(table, func(r file.Range) step.Pipeline {
		return step.Pipe(file.JSONLines[Item](r), choose, pg.CopyStructs[Item](table))
	}).With(step.Options{MaxRejects: 100}))
}

// roll writes items to files of 25 each, in the folder out.
var roll = job.New("roll", file.Publish(
	func(context.Context, *step.Env, fileParams) (file.Output, error) {
		return file.Output{Path: "out/items.jsonl", ItemLimit: 25, Header: "# items\n", Manifest: true}, nil
	},
	partition.Each(ranges, step.Chunk("write", func(r file.Range) step.Pipeline {
		return step.Pipe(file.JSONLines[Item](r), step.Same, file.Rolling(file.AppendJSONLine[Item]))
	})),
))
