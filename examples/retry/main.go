// Command retry reads 100 items in chunks of 10 from a source that fails once, on 38.
// The chunk is rolled back, the reader is reopened at 30, and items commit one at a
// time until they are past the failure.
//
//	go run ./examples/retry run retry
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

func main() { windrow.Main(newJob(os.Stdout)) }

func newJob(out io.Writer) *job.Job[job.NoParams] {
	var failed atomic.Bool // outlives the readers, as the state of a real source would
	count := step.Chunk("count", func(job.NoParams) step.Pipeline {
		return step.Pipe(&counter{failed: &failed}, step.Same, pg.CopyStructs[item]("retry_items"))
	}).With(step.Options{ChunkItems: 10})

	var printed int64
	announce := func(_ context.Context, _ *step.Env, total step.Counts) (err error) {
		if total.Read != printed { // the commit that finds the end of the input moves no checkpoint
			_, err = fmt.Fprintln(out, "checkpoint", total.Read)
		}
		printed = total.Read
		return err
	}
	return job.New("retry", pg.Replace(tables, count)).With(job.Options{Repeatable: true, Hooks: step.Hooks{AfterChunk: announce}})
}

func tables(context.Context, *step.Env, job.NoParams) ([]pg.Table, error) {
	return []pg.Table{{Name: "retry_items", Columns: "n int PRIMARY KEY"}}, nil
}

type item struct{ N int }

// counter's checkpoint is the last number that it has given out.
type counter struct {
	last   int
	failed *atomic.Bool
}

func (c *counter) Open(_ context.Context, _ *step.Env, from int) error {
	c.last = from
	return nil
}

func (c *counter) Read(context.Context) (item, error) {
	switch next := c.last + 1; {
	case next > 100:
		return item{}, step.ErrEnd
	case next == 38 && !c.failed.Swap(true):
		return item{}, step.Retry(errors.New("the source hung up at item 38"))
	}
	c.last++
	return item{c.last}, nil
}

func (c *counter) Checkpoint() int { return c.last }
func (c *counter) Close() error    { return nil }
