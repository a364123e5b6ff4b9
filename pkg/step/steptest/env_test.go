package steptest_test

import (
	"slices"
	"testing"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestResultShowsOnceItsPartitionIsComplete(t *testing.T) {
	t.Parallel()
	const total = step.Result[int]("total")
	env := steptest.Env(t)
	var want []int
	shows := func() {
		t.Helper()
		if got, err := total.All(t.Context(), env); err != nil || !slices.Equal(got, want) {
			t.Fatalf("the results are %v (error: %v), want %v", got, err, want)
		}
	}
	for _, last := range []int{3, 8} {
		for _, value := range []int{1, last} {
			if err := total.Set(env, value); err != nil {
				t.Fatal(err)
			}
			shows()
		}
		steptest.Complete(t, env)
		want = append(want, last)
		shows()
	}
}
