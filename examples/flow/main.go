// Command flow fills two staging tables at the same time, and then either publishes
// them or raises an alert, depending on how many rows were refused.
//
//	go run ./examples/flow run nightly
//	go run ./examples/flow run nightly bad=20
package main

import (
	"context"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

func main() { windrow.Main(nightly) }

var nightly = job.New("nightly",
	pg.Exec[params]("prepare", prepareSQL),
	job.Parallel(
		loadReadings,
		job.Seq(
			pg.Exec[params]("load-fields", "INSERT INTO flow_fields VALUES (0, @east), (1, 'west')"),
			pg.Exec[params]("analyze", "ANALYZE flow_fields"),
		),
	),
	job.Switch("quality", judge, map[verdict]step.Step[params]{
		clean: pg.Exec[params]("publish", publishSQL),
		dirty: step.Task("alert", alert),
	}),
).With(job.Options{Repeatable: true})

type params struct {
	Bad  int    `help:"how many of the 100 readings are below zero"`
	East string `default:"east" help:"the name of the eastern field"`
}

const prepareSQL = `
	CREATE TABLE IF NOT EXISTS flow_readings (field int, moisture int CHECK (moisture >= 0));
	CREATE TABLE IF NOT EXISTS flow_fields (field int, name text);
	CREATE TABLE IF NOT EXISTS flow_summary (name text, readings int);
	TRUNCATE flow_readings, flow_fields`

const publishSQL = `
	DELETE FROM flow_summary;
	INSERT INTO flow_summary SELECT name, count(*) FROM flow_readings JOIN flow_fields USING (field) GROUP BY name`

type reading struct{ Field, Moisture int }

var loadReadings = step.Chunk("load-readings", func(p params) step.Pipeline {
	sensor := step.ReaderFunc(func(_ context.Context, done int) (reading, int, error) {
		if done == 100 {
			return reading{}, done, step.ErrEnd
		}
		return reading{Field: done % 2, Moisture: done - p.Bad}, done + 1, nil
	})
	return step.Pipe(sensor, step.Same, pg.CopyStructs[reading]("flow_readings"))
}).With(step.Options{MaxRejects: 100})

type verdict string

const (
	clean verdict = "clean"
	dirty verdict = "dirty"
)

func judge(ctx context.Context, env *step.Env, _ params) (verdict, error) {
	n, err := env.Counts(ctx, "load-readings")
	if n.Rejected*10 > n.Read {
		return dirty, err
	}
	return clean, err
}

func alert(ctx context.Context, env *step.Env, _ params) error {
	env.Log.WarnContext(ctx, "over a tenth of the readings were refused, so the summary stays as it was")
	return nil
}
