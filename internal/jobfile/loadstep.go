package jobfile

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/load"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
)

func loadStep(name string, _ load.Spec, _ func(params) []file.Input) step.Step[params] {
	return step.Task(name, func(context.Context, *step.Env, params) error { return errors.ErrUnsupported })
}

func undoLoad(context.Context, *flow.Env, pgx.Tx, stepDefinition) (bool, error) { return false, nil }
