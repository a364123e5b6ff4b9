package main

import (
	"context"
	"os"
	"time"

	library "github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

// libraryVariable, if set, makes this program a user's own: Windrow's command line with the jobs below.
const libraryVariable = "BENCH_AS_LIBRARY"

func dispatchLibrary() {
	if os.Getenv(libraryVariable) != "" {
		library.Main(loadOrders, exportOrders)
	}
}

// order is a row of narrow, as someone would write it who gives speed no thought.
type order struct {
	ID       int64     `json:"id"`
	Customer int       `json:"customer"`
	Amount   float64   `json:"amount"`
	Score    float64   `json:"score"`
	Paid     bool      `json:"paid"`
	Due      string    `json:"due"`
	Placed   time.Time `json:"placed"`
	Note     *string   `json:"note"`
}

type loadParams struct {
	File file.Input `param:"required"`
}

var loadOrders = job.New("load-orders", partition.Each(
	func(ctx context.Context, env *step.Env, p loadParams) ([]file.Range, error) {
		return file.Split(ctx, env, p.File)
	},
	step.Chunk("load", func(part file.Range) step.Pipeline {
		return step.Pipe(file.JSONLines[order](part), step.Same, pg.CopyStructs[order](narrow.name))
	}),
))

type exportParams struct {
	File string `param:"required"`
}

var exportOrders = job.New("export-orders", file.Publish(
	func(_ context.Context, _ *step.Env, p exportParams) (file.Output, error) {
		return file.Output{Path: p.File, Manifest: true}, nil
	},
	partition.Each(
		func(ctx context.Context, env *step.Env, _ exportParams) ([]pg.Keys, error) {
			return pg.Split(ctx, env, pg.Source{Table: narrow.name, Key: narrow.key})
		},
		step.Chunk("export", func(keys pg.Keys) step.Pipeline {
			return step.Pipe(pg.SelectStructs[order](keys), step.Same, file.Rolling(file.AppendJSONLine[order]))
		}),
	),
)).With(job.Options{Repeatable: true})
