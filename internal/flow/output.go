package flow

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Output stages and publishes the tables or files of a Staged node. Its methods
// run on the manager, and each transaction is fenced by the manager's token.
type Output interface {
	// Targets names what will be published. No two live runs share a target.
	Targets(ctx context.Context, env *Env, params JSON) ([]string, error)
	// Admit may refuse a new instance before anything is stored.
	Admit(ctx context.Context, env *Env, params JSON) error
	// Stage creates empty staging areas. With none, the steps write to the targets themselves.
	// ctx lasts for as long as this manager runs the node, for whatever must stay open.
	Stage(ctx context.Context, env *Env, tx pgx.Tx, params JSON) ([]Stage, error)
	// Intact reports whether stages still hold all that was committed to them.
	Intact(ctx context.Context, env *Env, tx pgx.Tx, stages []Stage) (bool, error)
	// Publish makes the staged data visible. It is called again if tx does not
	// commit; whatever is left of the stages is removed once it has.
	Publish(ctx context.Context, env *Env, tx pgx.Tx, params JSON, stages []Stage) error
}

// StageKind tells the engine how to remove a Stage.
type StageKind string

// The kinds of Stage.
const (
	StageTable  StageKind = "table"
	StageFolder StageKind = "folder"
)

// Stage is a private place where steps write until it is published.
type Stage struct {
	Kind     StageKind `json:"kind"`
	Names    []string  `json:"names"`    // by which steps refer to it
	Location string    `json:"location"` // a quoted table name, or a path
	Mark     string    `json:"mark"`     // whatever lets Intact recognise it
	// Adds says that publishing adds to the target, and so leaves other unfinished runs for it resumable.
	Adds bool `json:"adds,omitempty"`
}

// Staged returns the stage that steps know by name.
func (e *Engine) Staged(kind StageKind, name string) (Stage, bool) {
	for _, stage := range e.Stages {
		for _, known := range stage.Names {
			if stage.Kind == kind && known == name {
				return stage, true
			}
		}
	}
	return Stage{}, false
}

// The names of targets begin with their kind.
const (
	TableTarget = "table "
	FileTarget  = "file "
)
