package main

import (
	"testing"

	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestMain(m *testing.M) { windrowtest.Main(m) }

func TestParcelsAreWeighed(t *testing.T) {
	t.Parallel()
	db, service := windrowtest.Database(t), startService()
	defer service.Close()
	report, err := windrowtest.Run(t, db, newJob(func() string { return service.URL }), job.NoParams{})
	if err != nil {
		t.Fatal(err)
	}
	if got := report.Step("weigh"); got.Counts != (step.Counts{Read: 60, Written: 59, Rejected: 1}) || got.Rollbacks != 0 {
		t.Errorf("got %+v, want one reject and no rollback", got)
	}
	if right := windrowtest.Column[int](t, db, "SELECT count(*) FROM enrich_parcels WHERE grams = 250 * id AND id <> 13")[0]; right != 59 {
		t.Errorf("%d parcels have their weight, want 59", right)
	}
}
