package main

import (
	"slices"
	"testing"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestMain(m *testing.M) { windrowtest.Main(m) }

func TestOnlyCleanReadingsArePublished(t *testing.T) {
	t.Parallel()
	db := windrowtest.Database(t)
	for _, night := range []struct {
		bad            int
		taken, skipped string
	}{{2, "publish", "alert"}, {20, "alert", "publish"}} {
		report, err := windrowtest.Run(t, db, nightly, params{Bad: night.bad})
		if err != nil || report.Step(night.taken).Status != windrow.Completed || report.Step(night.skipped).RanIn != 0 {
			t.Fatalf("with %d bad readings, want only %s: %+v, %v", night.bad, night.taken, report, err)
		}
		got := windrowtest.Column[string](t, db, "SELECT name || ' ' || readings FROM flow_summary ORDER BY name")
		if want := []string{"east 49", "west 49"}; !slices.Equal(got, want) {
			t.Errorf("with %d bad readings the summary is %q, want the first night's %q", night.bad, got, want)
		}
	}
}
