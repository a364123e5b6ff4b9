// Command export writes 2,500 rows to CSV files of exactly 1,000, each with a header,
// and then a manifest. However the rows are partitioned, the files are the same.
//
//	go run ./examples/export run squares out=/tmp/squares/squares.csv
package main

import (
	"context"
	"fmt"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

func main() { windrow.Main(squares) }

var squares = job.New("squares", file.Publish(output, partition.Each(split, write))).With(job.Options{Repeatable: true})

type params struct {
	Out string `param:"required" help:"the prototype of the files' names"`
}

func output(_ context.Context, _ *step.Env, p params) (file.Output, error) {
	return file.Output{Path: p.Out, ItemLimit: 1000, Header: "n,square\n", Manifest: true}, nil
}

var split = pg.Splitter[params](pg.Source{Query: "SELECT n, n * n AS square FROM generate_series(1, 2500) AS n", Key: "n"})

type row struct{ N, Square int }

var write = step.Chunk("write", func(keys pg.Keys) step.Pipeline {
	return step.Pipe(pg.SelectStructs[row](keys), step.Same, file.Rolling(encode))
})

func encode(dst []byte, r row) ([]byte, error) {
	return fmt.Appendf(dst, "%d,%d\n", r.N, r.Square), nil
}
