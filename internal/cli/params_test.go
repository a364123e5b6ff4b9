package cli

import (
	"slices"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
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
