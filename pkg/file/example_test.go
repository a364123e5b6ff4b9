package file_test

import (
	"context"
	"fmt"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// A job that repacks any number of files as compressed ones of 100,000 orders each.
func ExamplePublish() {
	type Params struct {
		In  []file.Input `json:"in" param:"required"`
		Out string       `json:"out" default:"out/orders.jsonl.zst"`
	}
	type Order struct {
		ID    int64 `json:"id"`
		Cents int64 `json:"cents"`
	}
	output := func(_ context.Context, _ *step.Env, p Params) (file.Output, error) {
		return file.Output{Path: p.Out, ItemLimit: 100_000, Manifest: true}, nil
	}
	split := func(ctx context.Context, env *step.Env, p Params) ([]file.Ranges, error) {
		return file.SplitMany(ctx, env, p.In...)
	}
	repack := step.Chunk("repack", func(part file.Ranges) step.Pipeline {
		return step.Pipe(file.JSONLines[Order](part), step.Same, file.Rolling(file.AppendJSONLine[Order]))
	})
	_ = job.New("repack", file.Publish(output, partition.Each(split, repack))) // for windrow.Main
}

func ExampleAppendJSONLine() {
	type Order struct {
		ID   int64  `json:"id"`
		Note string `json:"note"`
	}
	line, _ := file.AppendJSONLine(nil, Order{7, "two\nlines"})
	fmt.Print(string(line))
	// Output: {"id":7,"note":"two\nlines"}
}

func ExampleEachMember() {
	err := file.EachMember([]byte(`{"id": "0704.0010", "title": "Caf\u00e9", "doi": null}`), func(name []byte, value file.Value) {
		text, _ := value.Text(context.Background())
		fmt.Printf("%s %q %v\n", name, text, value.IsNull())
	})
	fmt.Println(err)
	// Output:
	// id "0704.0010" false
	// title "Café" false
	// doi "" true
	// <nil>
}
