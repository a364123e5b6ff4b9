package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestMain(m *testing.M) { windrowtest.Main(m) }

func TestCheckpointsAroundTheFailure(t *testing.T) {
	t.Parallel()
	db := windrowtest.Database(t)
	var got, want strings.Builder
	report, err := windrowtest.Run(t, db, newJob(&got), job.NoParams{})
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range []int{10, 20, 30, 31, 32, 33, 34, 35, 36, 37, 38, 48, 58, 68, 78, 88, 98, 100} {
		fmt.Fprintln(&want, "checkpoint", n)
	}
	if got.String() != want.String() {
		t.Errorf("printed:\n%swant:\n%s", &got, &want)
	}
	sum := windrowtest.Column[int](t, db, "SELECT sum(n) FROM retry_items")[0]
	if rollbacks := report.Step("count").Rollbacks; sum != 5050 || rollbacks != 1 {
		t.Errorf("the items add up to %d after %d rollbacks, want 5050 after 1", sum, rollbacks)
	}
}
