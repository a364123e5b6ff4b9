// Package worker runs partitions. A Runner runs one, given its id, and knows
// nothing of how it came by that id; Resident feeds a Runner from NATS.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// LevelRoutine is for what a worker's own log should hold, and a person who watches the
// run has no use for. It is shown as INFO.
const LevelRoutine = slog.LevelInfo - 1

// Runner runs partitions of the jobs that it knows.
type Runner struct {
	Name   string
	Store  *repo.Store
	Source flow.Source
	Jobs   flow.Catalog
	Log    *slog.Logger

	mu     sync.Mutex
	recent []*assignment
}

// Run claims a partition, and works on it until it ends or has to be given up.
// When drain ends, it commits what it has and releases the partition; when ctx
// ends, it drops the chunk. What became of the partition is stored, so an error
// says only why this worker could not see it through: see repo.ErrNotClaimable
// and flow.ErrDeclined.
func (r *Runner) Run(ctx, drain context.Context, execution, partition int64) error {
	var former string
	var outage error
	for retry := 1; ; retry++ {
		claim, err := r.Store.Claim(ctx, execution, partition, r.Name, former, outage)
		if err == nil {
			former = claim.Token
			err = r.work(drain, claim)
		}
		// A fence that fails may only mean that a crash took back our last commits.
		// Claiming again tells that from a takeover.
		if !flow.IsOutage(err) && !errors.Is(err, flow.ErrClaimLost) {
			return err
		}
		if outage = err; retry&(retry-1) == 0 && ctx.Err() == nil { // ever more rarely
			r.Log.WarnContext(ctx, "interrupted; going back to the checkpoint", "execution", execution, "error", err)
		}
		if flow.Sleep(drain, pauseAfter(err, retry)) != nil {
			return err
		}
	}
}

// pauseAfter is the wait before a partition is claimed again. The loser of a deadlock gives the
// winner time to commit its chunk, or the two would meet again at the next key that they share.
func pauseAfter(outage error, retry int) time.Duration {
	if pgErr, ok := errors.AsType[*pgconn.PgError](outage); ok && pgErr.Code == "40P01" {
		return flow.Backoff(retry, 500*time.Millisecond, time.Second) // well within the lease
	}
	return flow.OutageBackoff(retry)
}

func (r *Runner) work(drain context.Context, claim *repo.Claim) error {
	defer claim.Drop()
	ctx := claim.Held
	stop, cancel := context.WithCancel(claim.Wanted)
	defer cancel()
	defer context.AfterFunc(drain, cancel)()

	log := r.Log.With("execution", claim.Execution, "step", claim.Step, "partition", claim.Number)
	var results map[string]flow.JSON
	assigned, outcome := r.assignment(ctx, claim)
	if outcome == nil {
		task := r.task(stop, claim, assigned)
		log = task.Env.Log
		held := running.WithLabelValues(task.Env.Job, claim.Step)
		held.Inc()
		outcome = flow.Guard(func() error { return assigned.node.Run(ctx, task) })
		held.Dec()
		if outcome == nil {
			results = task.Env.Engine.TakeResults()
		}
	}

	if errors.Is(outcome, flow.ErrStopped) && stop.Err() == nil {
		outcome = fmt.Errorf("it returned %q, though no stop was asked for", outcome.Error()) // it would only run again
	}

	status, failure := repo.Pending, error(nil)
	switch {
	case errors.Is(context.Cause(ctx), flow.ErrClaimLost):
		return flow.ErrClaimLost
	case outcome == nil:
		status = repo.Completed
	case ctx.Err() != nil, errors.Is(outcome, flow.ErrStopped), errors.Is(outcome, flow.ErrDeclined):
	case flow.IsOutage(outcome), errors.Is(outcome, flow.ErrClaimLost):
		return outcome
	default:
		status, failure = repo.Failed, outcome
	}
	ctx, done := context.WithTimeout(context.WithoutCancel(ctx), repo.LeaseTime)
	defer done()
	// A tasklet's effects may lie outside the database, so its end is worth a wait for the disk.
	if err := claim.Release(ctx, status, failure, results, status == repo.Completed && assigned.node.Tasklet); err != nil {
		return err
	}
	if assigned != nil {
		endings.WithLabelValues(assigned.execution.Job, claim.Step, string(status)).Inc()
	}
	if failure != nil {
		log.Log(ctx, LevelRoutine, "partition failed", "error", failure)
	} else {
		log.Log(ctx, LevelRoutine, "partition released", "status", status)
	}
	if status == repo.Pending && errors.Is(outcome, flow.ErrDeclined) {
		return outcome
	}
	return nil
}

func (r *Runner) task(stop context.Context, claim *repo.Claim, a *assignment) *flow.Task {
	e := a.execution
	task := &flow.Task{
		Ledger: meteredLedger{claim, e.Job, claim.Step}, Arg: claim.Arg, Options: a.node.Options, Hooks: a.job.Hooks,
		Checkpoint: claim.Checkpoint, Counts: claim.Counts, Stop: stop,
		Env: &flow.Env{
			DB:  r.Store.Pool(),
			Log: r.Log.With("job", e.Job, "execution", e.ID, "step", claim.Step, "partition", claim.Number),
			Job: e.Job, Step: claim.Step, Partition: claim.Number, Attempt: claim.Attempt,
			Engine: r.Store.Engine(e, claim.Token, r.Source, a.stages),
		},
	}
	if task.Arg == nil {
		task.Arg = e.Params
	}
	return task
}

// assignment is what all partitions of one step have in common.
type assignment struct {
	step      int64
	manager   string
	execution *repo.Execution
	stages    []flow.Stage
	job       *flow.Job
	node      *flow.Node
	loaded    time.Time
}

// assignment remembers the last few, as a step may have thousands of small partitions.
func (r *Runner) assignment(ctx context.Context, claim *repo.Claim) (*assignment, error) {
	r.mu.Lock()
	r.recent = slices.DeleteFunc(r.recent, func(a *assignment) bool { return time.Since(a.loaded) > 10*time.Second })
	for _, a := range r.recent {
		if a.step == claim.StepID && a.manager == claim.Manager && a.execution.ID == claim.Execution {
			r.mu.Unlock()
			return a, nil
		}
	}
	r.mu.Unlock()

	e, err := r.Store.Execution(ctx, claim.Execution)
	if err != nil {
		return nil, err
	}
	a := &assignment{step: claim.StepID, manager: claim.Manager, execution: e, loaded: time.Now()}
	if a.job, err = r.Jobs.Find(e.Job, e.Definition); err != nil {
		return nil, flow.Decline(err)
	}
	if steps := a.job.Root.Steps(); !slices.Equal(steps, e.Outline) {
		return nil, flow.Decline(fmt.Errorf("its build of %q has the steps %q, and the run has %q", e.Job, steps, e.Outline))
	}
	a.node = a.job.Root.Step(claim.Step)
	if a.stages, err = r.Store.Records(e.Instance).Stages(ctx); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	const most = 32 // or a stream of short jobs would cost memory, and time in the search above
	r.recent = append(slices.Delete(r.recent, 0, max(len(r.recent)+1-most, 0)), a)
	return a, nil
}
