package flow

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// Task is one partition, as handed to a step's Run.
type Task struct {
	Env     *Env
	Ledger  Ledger
	Arg     JSON
	Options any // the Node's
	Hooks   any // the Job's
	// Checkpoint and Counts are what the partition has committed so far.
	Checkpoint Checkpoint
	Counts     Counts
	// Stop ends when the step should commit what it has and return ErrStopped.
	Stop context.Context
	// Divert, if set, takes the items in place of the step's writer. It is given a []O.
	Divert func(items any) error
}

// Checkpoint is the position of a partition's reader and writer.
type Checkpoint struct {
	Reader JSON `json:"reader,omitempty"`
	Writer JSON `json:"writer,omitempty"`
}

// Counts has the same fields as step.Counts, which documents them.
type Counts struct {
	Read     int64 `json:"read"`
	Written  int64 `json:"written"`
	Filtered int64 `json:"filtered"`
	Rejected int64 `json:"rejected"`
}

// Add adds more to c.
func (c *Counts) Add(more Counts) {
	c.Read += more.Read
	c.Written += more.Written
	c.Filtered += more.Filtered
	c.Rejected += more.Rejected
}

// Reject is a record that was set aside.
type Reject struct {
	Origin
	Phase string // read, process or write
	Err   error
}

// Progress is what one chunk adds to its partition.
type Progress struct {
	Checkpoint  Checkpoint
	Counts      Counts
	Done        int64 // how much of the part's Size is behind the checkpoint
	Rejects     []Reject
	MaxRejects  int
	Results     map[string]JSON
	FillTime    time.Duration // spent reading and processing
	ProcessTime time.Duration // the part of that spent processing, as estimated from a sample
	WriteTime   time.Duration
	Durable     bool // wait for the disk
}

// Ledger stores a partition's progress, for as long as its claim holds.
type Ledger interface {
	// Begin opens a chunk's transaction.
	Begin(ctx context.Context) (Entry, error)
	// CountRollback notes that a chunk was discarded.
	CountRollback(ctx context.Context) error
	// Book reserves the next span of the whole step's time, for a rate limit,
	// and returns how long it is until that span begins.
	Book(ctx context.Context, span time.Duration) (time.Duration, error)
}

// Entry is one open transaction of a Ledger.
type Entry interface {
	// Tx is the transaction that a writer joins.
	Tx() pgx.Tx
	// Try runs fn, and undoes only what fn wrote if it fails.
	Try(ctx context.Context, fn func() error) error
	// Commit stores p and commits, unless the claim is lost (ErrClaimLost) or the
	// step has too many rejects (*RejectLimit). stop asks the step to wind down.
	Commit(ctx context.Context, p Progress) (stop bool, err error)
	// Abort rolls back. It returns cause, marked as an outage if the connection broke.
	Abort(ctx context.Context, cause error) error
}

// RejectLimit says that a chunk holds more rejects than the step has room for.
type RejectLimit struct{ Room int }

func (e *RejectLimit) Error() string { return fmt.Sprintf("room for only %d more rejects", e.Room) }
