package flow

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Env has the same fields as step.Env, which documents them, so that one
// converts to the other.
type Env struct {
	DB        *pgxpool.Pool
	Log       *slog.Logger
	Job       string
	Step      string
	Partition int
	Attempt   int
	Grid      int
	Engine    *Engine
}

// Engine is the part of an Env that only Windrow's own packages use.
type Engine struct {
	Records
	Source   Source
	Settings Settings
	Inputs   []Input
	Stages   []Stage
	Stamp    string // a short word that no other instance, of any deployment, has
	Token    string // of the claim under which this code runs
	Tag      string // the application_name by which a later owner finds this claim's transactions
	// Witness, if a writer sets it to Records.WitnessOf, is run in every transaction
	// and subtransaction in which a COPY writes rows.
	Witness string

	mu      sync.Mutex
	results map[string]JSON

	// For Current, which is asked about each of the Inputs:
	cursor  atomic.Int64 // where it found the last
	indexed sync.Once
	twins   map[content][]Input
}

// Records is what the instance has stored so far.
type Records interface {
	// Counts returns the committed totals of a step.
	Counts(ctx context.Context, step string) (Counts, error)
	// Results returns every result stored under name, in the order of the plan.
	Results(ctx context.Context, name string) ([]JSON, error)
	// Note returns what SetNote stored under key, or "".
	Note(ctx context.Context, key string) (string, error)
	// OpenNotes returns, by key, the notes STEP/PREFIX... of the steps that are not complete.
	OpenNotes(ctx context.Context, prefix string) (map[string]string, error)
	// SetNote stores value with tx, unless key already has one.
	SetNote(ctx context.Context, tx pgx.Tx, key, value string) error
	// KeepNote is SetNote for a write that may be undone unawares. It reports whether
	// the note is known to be committed, and until then is to be called with each write.
	KeepNote(ctx context.Context, tx pgx.Tx, key, value string) (committed bool, err error)
	// StoreNote is SetNote with a commit of its own.
	StoreNote(ctx context.Context, key, value string) error
	// WitnessOf returns a statement, with its semicolon, which records that the transaction
	// or subtransaction in which it runs is one of a step's.
	WitnessOf(ctx context.Context, step string) (string, error)
	// Witnessed returns the ids of those that have committed, which are the xmin of their rows.
	Witnessed(ctx context.Context, step string) ([]uint32, error)
}

// SetResult holds value until the partition next commits.
func (e *Engine) SetResult(name string, value JSON) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.results == nil {
		e.results = map[string]JSON{}
	}
	e.results[name] = value
}

// TakeResults returns the results set since it was last called.
func (e *Engine) TakeResults() map[string]JSON {
	e.mu.Lock()
	defer e.mu.Unlock()
	results := e.results
	e.results = nil
	return results
}
