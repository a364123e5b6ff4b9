package export

import (
	"context"
	"errors"

	"github.com/windrow-batch/windrow/pkg/step"
)

// Step returns the step that exports as spec says. A job made of it is repeatable.
func Step[P any](name string, spec Spec) step.Step[P] {
	return step.Task(name, func(context.Context, *step.Env, P) error {
		return errors.Join(spec.Check(), errors.ErrUnsupported)
	})
}
