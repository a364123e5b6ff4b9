package job_test

import (
	"context"
	"fmt"

	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/step"
)

func ExampleNew() {
	type Params struct {
		Day  string `json:"day" param:"required"`
		Mode string `json:"mode" oneof:"full,delta" default:"delta"`
	}
	report := job.New("report", step.Task("announce", func(ctx context.Context, env *step.Env, p Params) error {
		env.Log.InfoContext(ctx, "reporting", "day", p.Day, "mode", p.Mode)
		return nil
	}))

	for _, param := range report.Compile().Params {
		fmt.Println(param.Usage())
	}
	// Output:
	// day=TEXT
	// [mode=full|delta]
}

func ExampleSwitch() {
	task := idle[job.NoParams]
	nightly := job.New("nightly",
		job.Parallel(task("orders"), task("customers")),
		job.Switch("quality", func(ctx context.Context, env *step.Env, _ job.NoParams) (string, error) {
			orders, err := env.Counts(ctx, "orders")
			if orders.Rejected > 0 {
				return "dirty", err
			}
			return "clean", err
		}, map[string]step.Step[job.NoParams]{"clean": task("publish"), "dirty": task("alert")}),
	)

	fmt.Println(nightly.Compile().Root.Steps())
	// Output: [orders customers publish alert]
}
