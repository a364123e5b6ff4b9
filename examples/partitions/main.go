// Command partitions runs a tasklet as four partitions, two at a time. Each receives
// a struct, and leaves a result for the next step.
//
//	go run ./examples/partitions run quarters year=2024
package main

import (
	"context"
	"time"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

func main() { windrow.Main(quarters) }

var quarters = job.New("quarters",
	partition.AtMost(2, partition.Each(splitYear, step.Task("count-days", countDays))),
	step.Task("report", report),
).With(job.Options{Repeatable: true})

type params struct {
	Year int `default:"2024"`
}

type quarter struct {
	Number   int
	From, To time.Time
}

func splitYear(_ context.Context, _ *step.Env, p params) ([]quarter, error) {
	parts := make([]quarter, 4)
	for i := range parts {
		from := time.Date(p.Year, time.Month(1+3*i), 1, 0, 0, 0, 0, time.UTC)
		parts[i] = quarter{Number: i + 1, From: from, To: from.AddDate(0, 3, 0)}
	}
	return parts, nil
}

const days = step.Result[int]("days")

func countDays(ctx context.Context, env *step.Env, q quarter) error {
	env.Log.InfoContext(ctx, "counting", "quarter", q.Number, "from", q.From.Format(time.DateOnly))
	return days.Set(env, int(q.To.Sub(q.From).Hours())/24)
}

func report(ctx context.Context, env *step.Env, p params) error {
	all, err := days.All(ctx, env)
	if err == nil {
		env.Log.InfoContext(ctx, "counted", "year", p.Year, "days", all)
	}
	return err
}
