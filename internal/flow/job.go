package flow

import (
	"context"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"
)

// Job is a job with its parameter type erased.
type Job struct {
	Name       string
	Summary    string
	Root       *Node
	Params     []Param
	Problem    error // every mistake in the definition
	Repeatable bool
	NoRestart  bool
	Defaults   Settings
	Hooks      any // the step.Hooks, which only a step's Run looks into

	// Definition is the text from which any worker can compile the job; a Go job has none.
	Definition string
	// Revision is what in a definition must not change within an instance. A run of
	// another revision is not resumed, just as one of another input is not.
	Revision string

	// Parse turns name=value words into parameters. They amend base, if there is one.
	Parse func(base JSON, words []string) (JSON, error)
	// Encode takes them from a value of the job's parameter type.
	Encode func(params any) (JSON, error)
	// Bind looks up the files among the parameters and works out their identity.
	Bind func(ctx context.Context, source Source, params JSON) (Binding, error)
	// Validate may refuse bound parameters before anything is stored.
	Validate func(ctx context.Context, env *Env, params JSON) error
	// Undo, if set, is asked to take back in tx all that an unfinished instance wrote
	// outside staging areas, so that a new one can start. env is that instance's.
	// It reports false if it cannot tell those rows from others.
	Undo func(ctx context.Context, env *Env, tx pgx.Tx) (bool, error)
	// Before and After are the job's hooks. They run on the manager.
	Before func(ctx context.Context, env *Env) error
	After  func(ctx context.Context, env *Env, outcome error) error
}

// Binding is a set of parameters that is ready to run.
type Binding struct {
	Params  JSON
	Inputs  []Input
	Key     string // identifies the instance, taking files by their content
	Locator string // the same, taking files by their location
}

// Settings tune one execution. None of them identifies the instance, and a zero
// field leaves the choice to the job.
type Settings struct {
	Partitions     int           `json:"partitions,omitempty"`
	ChunkItems     int           `json:"chunk_size,omitempty"`
	MaxRejects     *int          `json:"max_rejects,omitempty"`
	MaxRecordBytes int           `json:"max_record_bytes,omitempty"`
	AllowShrink    bool          `json:"allow_shrink,omitempty"`
	Timeout        time.Duration `json:"timeout_ns,omitempty"`
	StallTimeout   time.Duration `json:"stall_timeout_ns,omitempty"`
}

// Amend returns the struct old with each field of change that is not zero, also in the structs within.
func Amend[T any](old, change T) T {
	amend(reflect.ValueOf(&old).Elem(), reflect.ValueOf(change))
	return old
}

func amend(old, change reflect.Value) {
	if old.Kind() == reflect.Struct {
		for i := range old.NumField() {
			amend(old.Field(i), change.Field(i))
		}
	} else if !change.IsZero() {
		old.Set(change)
	}
}
