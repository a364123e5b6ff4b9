// Package step defines the pieces of work that jobs are made of.
//
// A chunk step reads records, processes each, and writes them a chunk at a time.
// A chunk's rows, rejects, counts and checkpoint commit in one transaction, so
// after any crash the step goes on exactly where the database says it was. A
// tasklet is a single function call.
//
// Only the error that a reader, processor or writer returns steers the engine:
// see [ErrFilter], [Reject], [Retry] and [RetryAfter]. Any other error, or a
// panic, fails the step, which a restart resumes from its checkpoint.
package step

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Step is a named piece of work that needs an A. It is an immutable
// description; nothing runs until a job that contains it is started.
type Step[A any] struct{ flow.Ref }

// Chunk describes a read-process-write step. build runs on the worker each time
// the step opens, so what it returns is never shared between partitions.
func Chunk[A any](name string, build func(arg A) Pipeline) Step[A] {
	return define(name, false, build != nil, func(ctx context.Context, task *flow.Task, arg A) error {
		return runChunks(ctx, task, func() Pipeline { return build(arg) })
	})
}

// define makes the node of a step, with the step's hooks around run.
func define[A any](name string, tasklet, hasFunction bool, run func(context.Context, *flow.Task, A) error) Step[A] {
	node := &flow.Node{Kind: flow.Work, Name: name, Tasklet: tasklet, Problem: flow.Storable[A]()}
	if !hasFunction {
		node.Problem = errors.New("its function is nil")
	}
	node.Run = func(ctx context.Context, task *flow.Task) error {
		arg, err := flow.Decode[A](task.Arg)
		if err != nil {
			return err
		}
		return hooksOf(task).aroundStep(ctx, (*Env)(task.Env), func() error { return run(ctx, task, arg) })
	}
	return Step[A]{flow.Ref{Node: node}}
}

// Options tunes a step. A zero field takes its default.
type Options struct {
	// A chunk commits when it holds ChunkItems items (10,000), or ChunkBytes of
	// records (2 MiB), or has been filling for ChunkTime (5 s).
	ChunkItems int
	ChunkBytes int
	ChunkTime  time.Duration
	// StretchBytes, if larger, replaces ChunkBytes for a chunk that holds 2,000 items
	// by then. A COPY of short rows earns back its start only over tens of thousands.
	StretchBytes int

	// MaxRejects is how many records the whole step may set aside, over all its
	// partitions and executions. By default the first reject fails the step.
	MaxRejects int

	// MaxRetries is how often one record is tried again (3; negative for never).
	MaxRetries int
	// Backoff is the wait before a record's first retry with rollback (100 ms).
	// It doubles with each further one, up to MaxBackoff (30 s).
	Backoff    time.Duration
	MaxBackoff time.Duration

	// Concurrency is how many items of a chunk are processed at once (1). Above 1
	// the processor must be safe for concurrent use. Output stays in input order.
	// What processors [Keep] counts towards ChunkBytes only once they have kept it.
	Concurrency int
	// Rate is the most records a second that the step takes on, over all its
	// partitions and workers. By default there is no limit.
	Rate float64

	// Always runs the step from scratch in every execution, even if it completed
	// in an earlier one. It is the only option that applies to tasklets too.
	Always bool
}

// With returns a copy of s with the fields of opts that are not zero. Its other options stay.
func (s Step[A]) With(opts Options) Step[A] {
	if s.Node == nil {
		return s
	}
	node := *s.Node
	earlier, _ := node.Options.(Options)
	opts = flow.Amend(earlier, opts)
	node.Options, node.Always = opts, opts.Always
	switch {
	case node.Kind != flow.Work:
		node.Problem = errors.New("options apply to a chunk step or a tasklet, not to a flow of steps")
	case min(opts.ChunkItems, opts.ChunkBytes, opts.StretchBytes, opts.MaxRejects, opts.Concurrency) < 0,
		min(opts.ChunkTime, opts.Backoff, opts.MaxBackoff) < 0, opts.Rate < 0:
		node.Problem = errors.New("no option but MaxRetries may be negative")
	case node.Tasklet && opts != Options{Always: opts.Always}:
		node.Problem = errors.New("a tasklet takes no option but Always")
	}
	return Step[A]{flow.Ref{Node: &node}}
}

// optionsOf returns the options in force: the execution's, the step's, the defaults.
func optionsOf(task *flow.Task) Options {
	opts, _ := task.Options.(Options)
	settings := task.Env.Engine.Settings
	opts.ChunkItems = cmp.Or(settings.ChunkItems, opts.ChunkItems, 10_000)
	opts.ChunkBytes = cmp.Or(opts.ChunkBytes, 2<<20)
	opts.ChunkTime = cmp.Or(opts.ChunkTime, 5*time.Second)
	opts.MaxRetries = max(cmp.Or(opts.MaxRetries, 3), 0)
	opts.Backoff = cmp.Or(opts.Backoff, 100*time.Millisecond)
	opts.MaxBackoff = cmp.Or(opts.MaxBackoff, max(30*time.Second, opts.Backoff))
	if settings.MaxRejects != nil {
		opts.MaxRejects = *settings.MaxRejects
	}
	return opts
}
