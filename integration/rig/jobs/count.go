package jobs

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Fleet is how many jobs there are like [Count], named count-1 and so on.
const Fleet = 20

// All returns every job.
func All() []job.Any {
	all := []job.Any{split, roll, Count, Vitals}
	for i := range Fleet {
		all = append(all, counter(fmt.Sprint("count-", i+1)))
	}
	return all
}

// CountTable creates the table of [Count]. It has no key, so a doubled row stays.
const CountTable = `CREATE TABLE numbers (tag text, n bigint)`

// CountParams are the parameters of [Count].
type CountParams struct {
	Tag   string `json:"tag" help:"stored with each number"`
	Rows  int64  `json:"rows" default:"100"`
	Parts int    `json:"parts" default:"1"`
	// Quirk is what happens at the number At.
	Quirk string `json:"quirk" default:"none" oneof:"none,die,sleep,burn"`
	At    int64  `json:"at"`
}

// Count appends the numbers from 1 to Rows to the table numbers.
var Count = counter("count")

type countPart struct {
	Params CountParams
	Span   partition.Span
}

type number struct {
	Tag string
	N   int64
}

func counter(name string) *job.Job[CountParams] {
	plan := func(_ context.Context, _ *step.Env, p CountParams) (parts []countPart, _ error) {
		for _, span := range partition.Spans(p.Rows, p.Parts) {
			parts = append(parts, countPart{p, span})
		}
		return parts, nil
	}
	return job.New(name, partition.Each(plan, step.Chunk("numbers", func(part countPart) step.Pipeline {
		next := func(_ context.Context, done int64) (number, int64, error) {
			if done == part.Span.Size() {
				return number{}, done, step.ErrEnd
			}
			return number{part.Params.Tag, part.Span.Start + done + 1}, done + 1, nil
		}
		return step.Pipe(step.ReaderFunc(next), part.Params.process, pg.CopyStructs[number]("numbers"))
	})))
}

// longerThanALease is how long the quirks sleep and burn last.
const longerThanALease = 7 * time.Second

func (p CountParams) process(_ context.Context, item number) (number, error) {
	if item.N != p.At {
		return item, nil
	}
	switch p.Quirk {
	case "die":
		return item, syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case "sleep":
		time.Sleep(longerThanALease)
	case "burn":
		burn(time.Now().Add(longerThanALease))
	}
	return item, nil
}

// burn keeps every thread of the process busy several times over.
func burn(until time.Time) {
	for range 8 * runtime.GOMAXPROCS(0) {
		go func() {
			for time.Now().Before(until) {
				continue
			}
		}()
	}
	time.Sleep(time.Until(until))
}

// VitalsTable creates the table of [Vitals].
const VitalsTable = `CREATE TABLE vitals (id serial, heap bigint, goroutines int)`

// Vitals records the live heap and the goroutines of the worker that runs it.
var Vitals = job.New("vitals", step.TaskTx("measure", func(ctx context.Context, _ *step.Env, tx pgx.Tx, _ struct{}) error {
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	_, err := tx.Exec(ctx, `INSERT INTO vitals (heap, goroutines) VALUES ($1, $2)`, memory.HeapAlloc, runtime.NumGoroutine())
	return err
})).With(job.Options{Repeatable: true})
