// Command first loads JSON Lines into a table.
package main

import (
	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

type params struct {
	File file.Input `param:"required"`
}

type order struct {
	ID  int64
	SKU string
}

func load(part file.Range) step.Pipeline {
	return step.Pipe(file.JSONLines[order](part), step.Same, pg.CopyStructs[order]("first_orders"))
}

func main() {
	windrow.Main(job.New("orders",
		pg.Exec[params]("create", "CREATE TABLE IF NOT EXISTS first_orders (id bigint, sku text)"),
		partition.Each(file.Splitter[params](), step.Chunk("load", load)),
	))
}
