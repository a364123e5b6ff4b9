package cli

import (
	"slices"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

func TestHomeIsExpandedInEveryFileParameterAndNoOther(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	params := []flow.Param{{Name: "file", Type: "file"}, {Name: "more", Type: "file" + flow.ListMark}, {Name: "note", Type: "text"}}
	var a app
	got := a.expandHome(params, []string{"File=~/a", "more=~/b", "note=~/c"})
	if want := []string{"File=/home/me/a", "more=/home/me/b", "note=~/c"}; !slices.Equal(got, want) || len(a.notes) != 1 {
		t.Errorf("got %q and the notes %q; want %q and one note", got, a.notes, want)
	}
}

func TestStoredParametersAreShownByTheNamesThatHelpGives(t *testing.T) {
	t.Parallel()
	var a app
	a.jobs.Jobs = map[string]*flow.Job{"j": {Params: []flow.Param{{Name: "day"}, {Name: "maxAge"}}}}
	if got := a.paramWords(&repo.Execution{Job: "j", Params: flow.JSON(`{"Day": "mon", "maxAge": 3}`)}); got != "day=mon maxAge=3" {
		t.Errorf("got %s", got)
	}
}
