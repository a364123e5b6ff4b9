package windrow_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestStartRefusesAChangedCopy(t *testing.T) {
	t.Parallel()
	tr := failing(nil)
	j := job.New("j", tr.task("a"))
	client := windrowtest.Client(t, windrowtest.Database(t), j)
	checked := j.Validate(func(context.Context, *step.Env, none) error { return errors.New("no") })
	for _, other := range []*job.Job[none]{checked, job.New("j", tr.task("b"))} {
		if _, err := windrow.Start(t.Context(), client, other, none{}); !errors.Is(err, windrow.ErrRefused) {
			t.Errorf("error = %v, want a refusal", err)
		}
	}
	tr.expect(t)
}

func TestAFileThatIsNoParameterIsNotResumedOnceChanged(t *testing.T) {
	t.Parallel()
	type row struct{ ID int }
	db, in := windrowtest.Database(t), file.Input{Location: filepath.Join(t.TempDir(), "in")}
	windrowtest.Exec(t, db, "CREATE TABLE r (id int)")
	j := job.New("j", step.Chunk("load", func(none) step.Pipeline {
		return step.Pipe(file.JSONLines[row](in), step.Same, pg.CopyStructs[row]("r"))
	}))
	run := func(content, want string, options ...windrow.Option) {
		t.Helper()
		if content != "" {
			if err := os.WriteFile(in.Location, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := windrowtest.Run(t, db, j, none{}, append(options, windrow.ChunkSize(1))...); !strings.Contains(fmt.Sprint(err), want) {
			t.Fatalf("error = %v, want %s", err, want)
		}
	}
	const bad = `{"id":null}` + "\n"
	run(bad, "is null")
	run(`{"id":1}`+"\n"+bad, "is null") // nothing had been committed, so the file may change
	run("", "is null")
	run(`{"id":2}`+"\n"+`{"id":3}`+"\n", "has changed")
	run("", "<nil>", windrow.Again())
	if got := windrowtest.Column[int](t, db, "SELECT id FROM r ORDER BY id"); !slices.Equal(got, []int{1, 2, 3}) {
		t.Errorf("the table holds %v", got)
	}
}
