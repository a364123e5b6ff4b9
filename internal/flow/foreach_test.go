package flow

import (
	"fmt"
	"slices"
	"testing"
)

func TestForEachVisitsAllUpToTheFirstFailure(t *testing.T) {
	const firstBad = 700
	visited := make([]bool, 1000)
	err := ForEach(len(visited), func(i int) error {
		if visited[i] = true; i >= firstBad {
			return fmt.Errorf("number %d", i)
		}
		return nil
	})
	if err == nil || err.Error() != "number 700" || slices.Contains(visited[:firstBad], false) {
		t.Errorf("error %v, and the first not visited is %d", err, slices.Index(visited, false))
	}
}
