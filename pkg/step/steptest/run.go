// Package steptest tests steps, readers and writers with no server.
//
// [Run] drives a step through the real chunk loop and can crash it at any commit.
// [CheckReader] and [CheckWriter] try a stream at each of its checkpoints. A
// processor is a plain function, and needs no harness.
package steptest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Options says how [Run] runs a step. The zero value runs it once, undisturbed.
type Options struct {
	// The worker is lost just before or just after these commits, counted from 1
	// over all partitions. Another goes on from the stored checkpoint.
	CrashBeforeCommit []int
	CrashAfterCommit  []int
	// Restarts is how often the step is restarted after it has failed or stopped.
	Restarts int
	// Stop requests a stop when it ends. It does not affect restarts.
	Stop context.Context

	// OwnWriter keeps the step's writer, which is otherwise never opened.
	OwnWriter bool
	// Hooks are called as in a job, except for the job's own two.
	Hooks step.Hooks
	// Env is the one to run in, from [Env]. Afterwards it holds the step's counts
	// and results. If it has a DB, chunks are real transactions; if not, tx is nil.
	Env *step.Env
}

// Result is what a step committed, over all its partitions and restarts.
type Result[O any] struct {
	Items       []O
	Chunks      [][]O    // the same items, by the call in which the writer took them
	Checkpoints []string // the reader's at each commit, as JSON
	Rejects     []Reject
	Counts      step.Counts
	Commits     int
	Rollbacks   int
	Crashes     int     // how many of those that were asked for took place
	Failures    []error // the outcome before each restart
	Err         error   // the last outcome: nil, step.ErrStopped or the failure
}

// Reject is a record that was set aside.
type Reject struct {
	step.Origin
	Phase string // read, process or write
	Err   error
}

// Run runs a chunk step or a tasklet, with its checkpoints kept in memory as JSON.
// O is the type of the items that it writes; for a tasklet any type will do. A
// partitioned step is planned, and its partitions run one after another.
func Run[O, A any](t testing.TB, s step.Step[A], arg A, opts Options) Result[O] {
	t.Helper()
	if s.Node == nil || s.Node.Kind != flow.Work {
		t.Fatal("steptest.Run takes one chunk step or tasklet, not a flow")
	}
	if s.Node.Problem != nil {
		t.Fatalf("step %q: %v", s.Node.Name, s.Node.Problem)
	}
	raw, err := json.Marshal(&arg)
	if err != nil {
		t.Fatalf("encode the step's argument: %v", err)
	}
	if opts.Env == nil {
		opts.Env = Env(t)
	}
	stored := recordsOf(t, opts.Env)
	opts.CrashBeforeCommit, opts.CrashAfterCommit = slices.Clone(opts.CrashBeforeCommit), slices.Clone(opts.CrashAfterCommit)

	r := &run[O]{node: s.Node, opts: opts, env: *opts.Env, stored: stored}
	r.env.Step = s.Node.Name
	r.Err = r.execute(t.Context(), cmp.Or(opts.Stop, t.Context()), raw)
	for r.Err != nil && len(r.Failures) < opts.Restarts {
		r.Failures = append(r.Failures, r.Err)
		r.Err = r.execute(t.Context(), t.Context(), raw)
	}
	if r.misuse != nil {
		t.Fatal(r.misuse)
	}
	stored.setCounts(s.Node.Name, flow.Counts(r.Counts))
	return r.Result
}

// run is one step's state, which outlives crashes and restarts.
type run[O any] struct {
	Result[O]
	node    *flow.Node
	opts    Options
	env     step.Env
	stored  *records
	planned bool
	pending []*part   // those that have not completed
	booked  time.Time // how far a rate limit is booked
	misuse  error
}

// part is the stored state of one partition.
type part struct {
	number, attempts int
	arg              flow.JSON
	checkpoint       flow.Checkpoint
	counts           flow.Counts
	results          map[string]flow.JSON
}

func (r *run[O]) execute(ctx, stop context.Context, arg flow.JSON) error {
	if !r.planned {
		if err := flow.Guard(func() error { return r.plan(ctx, arg) }); err != nil {
			return err
		}
		r.planned = true
	}
	for ; len(r.pending) > 0; r.pending = r.pending[1:] {
		if err := r.work(ctx, stop, r.pending[0]); err != nil {
			return err
		}
	}
	return nil
}

func (r *run[O]) plan(ctx context.Context, arg flow.JSON) (err error) {
	plan := []flow.Part{{Arg: arg}}
	if r.node.Plan != nil {
		if plan, err = r.node.Plan(ctx, (*flow.Env)(claim(&r.env, 1)), arg); err != nil {
			return err
		}
	}
	for number, entry := range plan {
		r.pending = append(r.pending, &part{number: number, arg: entry.Arg, results: map[string]flow.JSON{}})
	}
	return nil
}

// maxOutages ends a test whose step would make a real worker wait for ever.
const maxOutages = 100

// work takes p up again and again, until it has an outcome.
func (r *run[O]) work(ctx, stop context.Context, p *part) error {
	for outages := 0; ; {
		p.attempts++
		env := claim(&r.env, p.attempts)
		env.Partition = p.number
		held, lose := context.WithCancelCause(ctx)
		book := &ledger[O]{run: r, part: p, stop: stop, lose: lose}
		task := &flow.Task{
			Env: (*flow.Env)(env), Ledger: book, Arg: p.arg, Options: r.node.Options, Hooks: r.opts.Hooks,
			Checkpoint: p.checkpoint, Counts: p.counts, Stop: stop,
		}
		if !r.opts.OwnWriter {
			task.Divert = book.Witness
		}
		err := flow.Guard(func() error { return r.node.Run(held, task) })
		lose(nil)
		switch {
		case errors.Is(context.Cause(held), flow.ErrClaimLost):
			r.Crashes++
		case flow.IsOutage(err) && outages < maxOutages:
			outages++
		case err != nil:
			return err
		default:
			maps.Copy(p.results, env.Engine.TakeResults())
			r.stored.addResults(p.results)
			return nil
		}
	}
}
