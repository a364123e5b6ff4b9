// Package job arranges steps into jobs.
//
// A job's parameters are the exported fields of a struct, named as in JSON. On the
// command line they are given as name=value. These tags describe a field:
//
//	param:"required"   it must be given
//	param:"tuning"     it does not identify the instance, so a restart may change it
//	                   (but not the copy of it in a plan that is already stored)
//	default:"10"       its value when it is not given
//	oneof:"doi,all"    the values that it may have
//	help:"..."         shown by the jobs command
//
// A field may be a string, a bool, a number, a [time.Duration], a [time.Time], a
// file.Input, anything with UnmarshalText and MarshalText methods, or a slice of
// these, which is filled by giving its name several times.
//
// From Go, a number, a duration or a bool is taken as it stands, even 0 or false.
// Any other field counts as not given while it is zero, as empty text is.
package job

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Job is a named flow that is started with parameters of type P. It is immutable.
type Job[P any] struct {
	name     string
	root     step.Step[P]
	opts     Options
	validate func(context.Context, *step.Env, P) error
}

// Any is a Job of any parameter type.
type Any interface {
	// Name returns the name by which the job is run.
	Name() string
	// Compile returns the job in the form that the engine runs.
	Compile() *flow.Job
}

// Options describes a job as a whole. A zero field takes its default.
type Options struct {
	// Summary is one line for the jobs command.
	Summary string
	// Repeatable lets the same parameters run anew after they have completed. Set
	// it only if a second run doubles nothing.
	Repeatable bool
	// NoRestart refuses to resume a run that failed or was stopped.
	NoRestart bool
	// Timeout fails an execution that takes longer. By default there is none.
	Timeout time.Duration
	// StallTimeout fails a step that makes no progress for so long (15 minutes).
	// A running tasklet counts as progress.
	StallTimeout time.Duration
	// Hooks are called as the job and its steps run.
	Hooks step.Hooks
}

// New makes a job that runs steps in order. Names of jobs and steps are letters,
// digits, hyphens and underscores.
func New[P any](name string, steps ...step.Step[P]) *Job[P] {
	return &Job[P]{name: name, root: Seq(steps...)}
}

// With returns a copy of j with the fields of opts that are not zero. Its other options and hooks stay.
func (j *Job[P]) With(opts Options) *Job[P] {
	changed := *j
	changed.opts = flow.Amend(j.opts, opts)
	return &changed
}

// Validate returns a copy of j that calls check before anything is stored. An
// error refuses the run. Files among the parameters can already be opened.
func (j *Job[P]) Validate(check func(ctx context.Context, env *step.Env, params P) error) *Job[P] {
	changed := *j
	changed.validate = check
	return &changed
}

// Name returns the name by which the job is run.
func (j *Job[P]) Name() string { return j.name }

// Compile returns the job in the form that the engine runs.
func (j *Job[P]) Compile() *flow.Job {
	params, problem := describeParams[P]()
	hooks := j.opts.Hooks
	compiled := &flow.Job{
		Name: j.name, Summary: j.opts.Summary, Root: j.root.Node, Hooks: hooks,
		Repeatable: j.opts.Repeatable, NoRestart: j.opts.NoRestart,
		Defaults: flow.Settings{Timeout: j.opts.Timeout, StallTimeout: j.opts.StallTimeout},
		Params:   params.public(), Parse: params.parse, Bind: params.bind, Encode: params.encode,
	}
	if problem = errors.Join(checkName(j.name), problem, checkTree(j.root.Node)); problem != nil {
		compiled.Problem = fmt.Errorf("job %q: %w", j.name, problem)
	}
	if j.validate != nil {
		compiled.Validate = func(ctx context.Context, env *flow.Env, raw flow.JSON) error {
			params, err := flow.Decode[P](raw)
			if err != nil {
				return err
			}
			return j.validate(ctx, (*step.Env)(env), params)
		}
	}
	if hooks.BeforeJob != nil {
		compiled.Before = func(ctx context.Context, env *flow.Env) error { return hooks.BeforeJob(ctx, (*step.Env)(env)) }
	}
	if hooks.AfterJob != nil {
		compiled.After = func(ctx context.Context, env *flow.Env, outcome error) error {
			return hooks.AfterJob(ctx, (*step.Env)(env), outcome)
		}
	}
	return compiled
}

// A job's name becomes part of a NATS subject.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

func checkName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q is not a name of 1 to 63 letters, digits, hyphens and underscores", name)
	}
	return nil
}

func checkTree(root *flow.Node) error {
	var problems []error
	seen := map[string]bool{}
	for node := range root.All() {
		if node.Kind == flow.Work || node.Kind == flow.Switch {
			if !node.Assists {
				problems = append(problems, checkName(node.Name))
			}
			if seen[node.Name] {
				problems = append(problems, fmt.Errorf("two steps are named %q", node.Name))
			}
			seen[node.Name] = true
		} else if len(node.Steps()) == 0 && (node == root || node.Kind != flow.Seq) {
			problems = append(problems, errors.New("a flow has no steps"))
		}
		for inner := range node.All() {
			if node.Kind == flow.Staged && inner.Always && !inner.Tasklet {
				problems = append(problems, fmt.Errorf("step %q: Always would stage its rows a second time", inner.Name))
			}
			if node.Kind == flow.Staged && inner.Kind == flow.Recover {
				problems = append(problems, checkStagedRecover(inner))
			}
		}
		switch {
		case node.Problem != nil && node.Name != "":
			problems = append(problems, fmt.Errorf("step %q: %w", node.Name, node.Problem))
		case node.Problem != nil:
			problems = append(problems, node.Problem)
		}
	}
	return errors.Join(problems...)
}

// checkStagedRecover refuses to pass over a step that may have committed only a part of its work.
func checkStagedRecover(recovery *flow.Node) error {
	for node := range recovery.Children[0].All() {
		if node.Kind == flow.Work && (!node.Tasklet || node.Plan != nil) {
			return fmt.Errorf("step %q: Recover would publish a part of its output; put Recover around the whole Publish or Replace", node.Name)
		}
	}
	return nil
}
