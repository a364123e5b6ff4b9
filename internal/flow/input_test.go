package flow

import "testing"

func TestCurrentFindsInputsInAnyOrder(t *testing.T) {
	a, b := Input{Location: "a", Digest: "1", Version: "v"}, Input{Location: "b", Digest: "2", Version: "v"}
	twin, moved, edited := a, b, b
	twin.Location, moved.Location, edited.Version = "twin", "old/b", "w"
	e := &Engine{Inputs: []Input{a, b, twin}}
	for _, c := range [][2]Input{{a, a}, {twin, twin}, {b, b}, {moved, b}, {twin, twin}, {edited, edited}} {
		if got := e.Current(c[0]); got != c[1] {
			t.Errorf("%v is now %v, want %v", c[0], got, c[1])
		}
	}
}
