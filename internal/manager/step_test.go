package manager

import (
	"slices"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
)

func TestOnlyEqualSharesGetOnePartitionForEachLane(t *testing.T) {
	t.Parallel()
	files := func(count int, size int64) []flow.Input { return slices.Repeat([]flow.Input{{Size: size}}, count) }
	for name, c := range map[string]struct {
		inputs      []flow.Input
		lanes, want int
	}{
		"one file":                {files(1, 100<<20), 2, 2},
		"three alike":             {files(3, 30<<20), 2, 8},
		"ten on eight lanes":      {files(10, 30<<20), 8, 32},
		"many small":              {files(5000, 10<<10), 8, 8},
		"a large one among those": {append(files(5000, 10<<10), files(1, 100<<20)...), 2, 8},
	} {
		if got := gridForLanes(c.lanes, c.inputs); got != c.want {
			t.Errorf("%s: %d partitions, want %d", name, got, c.want)
		}
	}
}
