package export

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// soundFiles is a publication whose own stage is never lost.
type soundFiles struct {
	flow.Output
	givenUp bool
}

func (*soundFiles) Intact(context.Context, *flow.Env, pgx.Tx, []flow.Stage) (bool, error) {
	return true, nil
}

func (f *soundFiles) GiveUp([]flow.Stage) { f.givenUp = true }

func TestFilesAreGivenUpWithTheSnapshot(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	conn, err := pgx.Connect(ctx, pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	tx, err := conn.Begin(ctx)
	if err == nil {
		_, err = tx.Exec(ctx, "SELECT pg_advisory_xact_lock_shared($1, 1)", beaconClass)
	}
	if err != nil {
		t.Fatal(err)
	}
	for beacon, held := range map[int32]bool{1: true, 2: false} {
		mark, err := json.Marshal(moment{Beacon: beacon})
		if err != nil {
			t.Fatal(err)
		}
		files, stage := &soundFiles{}, flow.Stage{Kind: stageMoment, Names: []string{"e"}, Mark: string(mark)}
		intact, err := output{files, export{name: "e"}}.Intact(ctx, (*flow.Env)(steptest.Env(t)), tx, []flow.Stage{stage})
		if err != nil || intact != held || files.givenUp == held {
			t.Errorf("with the snapshot held: %v, Intact = %v, %v, and the files were given up: %v", held, intact, err, files.givenUp)
		}
	}
}
