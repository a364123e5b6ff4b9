package steptest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// ledger is one claim on a partition, in memory. As it has one transaction at a
// time, it is its own flow.Entry.
type ledger[O any] struct {
	*run[O]
	part *part
	stop context.Context
	lose context.CancelCauseFunc

	tx      pgx.Tx // nil without a database
	written [][]O  // in the open transaction
}

func (l *ledger[O]) Book(_ context.Context, span time.Duration) (time.Duration, error) {
	wait := max(time.Until(l.booked), 0)
	l.booked = time.Now().Add(wait + span)
	return wait, nil
}

func (l *ledger[O]) CountRollback(context.Context) error {
	l.Rollbacks++
	return nil
}

func (l *ledger[O]) Begin(ctx context.Context) (_ flow.Entry, err error) {
	l.written = nil
	l.tx, err = begin(ctx, &l.env)
	return l, err
}

// begin returns no transaction if env has no database.
func begin(ctx context.Context, env *step.Env) (tx pgx.Tx, err error) {
	if env.DB != nil {
		tx, err = env.DB.Begin(ctx)
	}
	return tx, err
}

// Witness is shown the items of each write that succeeded.
func (l *ledger[O]) Witness(items any) error {
	typed, ok := items.([]O)
	if !ok {
		l.misuse = fmt.Errorf("the step writes %T, and Run was told to expect %T", items, typed)
		return l.misuse
	}
	l.written = append(l.written, slices.Clone(typed))
	return nil
}

func (l *ledger[O]) Tx() pgx.Tx { return l.tx }

func (l *ledger[O]) Try(ctx context.Context, fn func() error) error {
	if l.tx == nil {
		return fn()
	}
	return pgx.BeginFunc(ctx, l.tx, func(pgx.Tx) error { return fn() })
}

func (l *ledger[O]) Abort(ctx context.Context, cause error) error {
	if l.tx != nil {
		if err := l.tx.Rollback(context.WithoutCancel(ctx)); err != nil && !errors.Is(err, pgx.ErrTxClosed) {
			return errors.Join(cause, err)
		}
	}
	return cause
}

func (l *ledger[O]) Commit(ctx context.Context, p flow.Progress) (stop bool, err error) {
	if room := max(p.MaxRejects-len(l.Rejects), 0); len(p.Rejects) > room {
		return false, &flow.RejectLimit{Room: room}
	}
	number := l.Commits + 1
	if l.crashes(&l.opts.CrashBeforeCommit, number) {
		return false, flow.ErrClaimLost
	}
	if l.tx != nil {
		if err := l.tx.Commit(ctx); err != nil {
			return false, err
		}
	}
	l.store(p)
	if l.crashes(&l.opts.CrashAfterCommit, number) {
		return false, flow.ErrClaimLost
	}
	return l.stop.Err() != nil, nil
}

// crashes loses the claim if a crash is planned at this commit, and crosses it off.
func (l *ledger[O]) crashes(planned *[]int, commit int) bool {
	at := slices.Index(*planned, commit)
	if at >= 0 {
		*planned = slices.Delete(*planned, at, at+1)
		l.lose(flow.ErrClaimLost)
	}
	return at >= 0
}

func (l *ledger[O]) store(p flow.Progress) {
	l.part.checkpoint = p.Checkpoint
	l.part.counts.Add(p.Counts)
	maps.Copy(l.part.results, p.Results)
	(*flow.Counts)(&l.Counts).Add(p.Counts)
	if p.Counts.Read > 0 {
		l.Commits++
		l.Checkpoints = append(l.Checkpoints, string(p.Checkpoint.Reader))
	}
	for _, items := range l.written {
		l.Chunks, l.Items = append(l.Chunks, items), append(l.Items, items...)
	}
	for _, reject := range p.Rejects {
		l.Rejects = append(l.Rejects, Reject{step.Origin(reject.Origin), reject.Phase, reject.Err})
	}
}
