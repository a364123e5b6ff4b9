package file

import (
	"context"
	"fmt"
	"reflect"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Splitter is the partitioner that calls [Split] on a job's file parameter: the one
// field of P that is an [Input] or a slice of them. An Input that was not given has no parts.
func Splitter[P any]() partition.Partitioner[P, Range] {
	return func(ctx context.Context, env *step.Env, params P) ([]Range, error) {
		var inputs []Input
		var found int
		for _, field := range flow.ParamFields[P]() {
			switch value := reflect.ValueOf(params).FieldByIndex(field.Index).Interface().(type) {
			case Input:
				if found++; value.Location != "" {
					inputs = []Input{value}
				}
			case []Input:
				found, inputs = found+1, value
			}
		}
		if found != 1 {
			return nil, step.Hint(fmt.Errorf("file.Splitter needs one file parameter, and %T has %d", params, found),
				"write a partitioner that calls file.Split on the files that you mean")
		}
		return Split(ctx, env, inputs...)
	}
}
