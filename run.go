package windrow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/pkg/job"
)

// ErrRefused is found in the error of a request that changed nothing, because of
// its parameters, its input, or the state of an earlier run.
var ErrRefused = flow.ErrRefused

// Option tunes one execution, as the flag of the same name does. None identifies the run.
type Option func(*manager.Request)

// Partitions asks partitioners for n parts.
func Partitions(n int) Option { return func(r *manager.Request) { r.Settings.Partitions = n } }

// ChunkSize commits after at most n items, in every step.
func ChunkSize(n int) Option { return func(r *manager.Request) { r.Settings.ChunkItems = n } }

// MaxRejects lets each step set n records aside.
func MaxRejects(n int) Option { return func(r *manager.Request) { r.Settings.MaxRejects = &n } }

// MaxRecordSize rejects records of more than n bytes.
func MaxRecordSize(n int) Option { return func(r *manager.Request) { r.Settings.MaxRecordBytes = n } }

// AllowShrink lets a table be replaced by one with less than half its rows.
func AllowShrink() Option { return func(r *manager.Request) { r.Settings.AllowShrink = true } }

// Timeout fails the run, resumably, after d.
func Timeout(d time.Duration) Option { return func(r *manager.Request) { r.Settings.Timeout = d } }

// StallTimeout fails the run, resumably, after d with no progress.
func StallTimeout(d time.Duration) Option {
	return func(r *manager.Request) { r.Settings.StallTimeout = d }
}

// Again starts from the beginning, even if the same run has completed or could resume.
func Again() Option { return func(r *manager.Request) { r.Again = true } }

// Detach leaves the run to a resident manager, of which one must be up: see [Client.Manage].
func Detach() Option { return func(r *manager.Request) { r.Detach = true } }

// Run is an execution that a Client has started or joined.
type Run struct {
	ID int64
	// AlreadyCompleted says that nothing was started, as the run with this ID had
	// done the same before.
	AlreadyCompleted bool

	ended  chan struct{}
	report Report
	err    error
}

// Start submits j, which must itself be among the Client's jobs, and returns while it runs.
// The same job and parameters mean the same run: one that failed or was stopped is
// resumed, a running one is joined, and a completed one is left alone unless the
// job is repeatable. ctx bounds only the submission.
//
// A number or a bool in params is taken as it stands, even 0 or false. Any other
// field that is zero takes the default of its tag.
//
// It is a function because a method cannot introduce P.
func Start[P any](ctx context.Context, c *Client, j *job.Job[P], params P, options ...Option) (*Run, error) {
	return c.launch(ctx, options, func(ctx context.Context, req manager.Request) (_ *manager.Launch, err error) {
		if req.Job, err = c.engine.Jobs.Find(j.Name(), ""); err != nil {
			return nil, err
		}
		if !slices.Contains(c.jobs, job.Any(j)) {
			return nil, flow.Refuse(flow.Hint(fmt.Errorf("this job %q is not the one of that name in Config.Jobs", j.Name()),
				"give Start and Config.Jobs the same value; With and Validate return a copy"))
		}
		if req.Params, err = req.Job.Encode(params); err != nil {
			return nil, flow.Refuse(err)
		}
		return c.engine.Submit(ctx, req)
	})
}

// Restart resumes a run that failed or was stopped, with its stored parameters and options.
func (c *Client) Restart(ctx context.Context, id int64, options ...Option) (*Run, error) {
	return c.launch(ctx, options, func(ctx context.Context, req manager.Request) (*manager.Launch, error) {
		return c.engine.Restart(ctx, id, nil, req)
	})
}

func (c *Client) launch(ctx context.Context, options []Option, submit func(context.Context, manager.Request) (*manager.Launch, error)) (*Run, error) {
	var req manager.Request
	for _, option := range options {
		option(&req)
	}
	life, leave, err := c.enter(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	run := &Run{ended: make(chan struct{})}
	launch, err := submit(ctx, req)
	if done, ok := errors.AsType[*manager.AlreadyCompleted](err); ok {
		run.AlreadyCompleted, launch, err = true, &manager.Launch{ID: done.ID}, nil
	}
	if err != nil {
		leave()
		return nil, err
	}
	run.ID = launch.ID
	go func() {
		defer leave()
		defer close(run.ended)
		stored, err := c.engine.Follow(life, launch)
		if run.err = err; err == nil {
			run.report, run.err = reportOf(stored), stored.Outcome()
		}
	}()
	return run, nil
}

// Wait returns when the run has ended, with its report. The error is nil if it
// completed, [step.ErrStopped] if it was stopped, and otherwise has the text of its
// failure, which may have happened in another process. If ctx ends first, the run goes on.
func (r *Run) Wait(ctx context.Context) (Report, error) {
	select {
	case <-r.ended:
		return r.report, r.err
	case <-ctx.Done():
		return Report{}, context.Cause(ctx)
	}
}
