//go:build browser

package dashboard

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/integration/rig/jobs"
)

// crowd leaves run 1 with 10,000 partitions, and 100,000 completed runs after it.
func crowd(s rig.Site) {
	s.Exec(jobs.CountTable + `; ALTER TABLE numbers ADD CHECK (n <> 6000)`)
	s.Manager("run", "count", "rows=10000", "parts=10000").Exits(1)
	s.Exec(`
		WITH instances AS (
			INSERT INTO windrow.windrow_instance (job, key, locator, revision, outline, flow, targets, once, open)
			SELECT 'count-' || n % 20 + 1, n, n, revision, outline, flow, targets, once, false
			FROM windrow.windrow_instance, generate_series(1, 100000) n RETURNING id)
		INSERT INTO windrow.windrow_execution (instance_id, status, params, definition, inputs, settings, started_at, ended_at)
		SELECT i.id, 'COMPLETED', params, definition, inputs, settings, started_at, ended_at FROM instances i, windrow.windrow_execution;
		ANALYZE`)
}

// BenchmarkPages times each page from a change of address until it has been painted.
func BenchmarkPages(b *testing.B) {
	tab, s := openTab(b), rig.New(b).Custom()
	crowd(s)
	tab.do(chromedp.Navigate(serve(b, s).link))
	tab.sees("h1", "Runs")
	for _, page := range []struct{ name, hash, selector string }{
		{"newest runs", "#/", "tbody .badge.is-completed"},
		{"oldest runs", "#/?before=20", "tbody .badge.is-failed"},
		{"the one failed run", "#/?status=FAILED", "tbody .badge.is-failed"},
		{"the one run of a job", "#/?job=count", "tbody .badge.is-failed"},
		{"10,000 partitions", "#/runs/1", ".map .failed"},
	} {
		b.Run(page.name, func(b *testing.B) {
			show := func(hash, selector string) {
				evaluate[bool](tab, fmt.Sprintf(`(async () => {
					location.hash = %q;
					while (!document.querySelector(%q)) await new Promise(requestAnimationFrame);
					await new Promise(requestAnimationFrame);
					return true;
				})()`, hash, selector))
			}
			for b.Loop() {
				b.StopTimer()
				show("#/jobs", ".job")
				b.StartTimer()
				show(page.hash, page.selector)
			}
		})
	}
}
