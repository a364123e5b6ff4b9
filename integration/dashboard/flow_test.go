//go:build browser

package dashboard

import (
	"context"
	"errors"
	"maps"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/step"
)

// branching passes a switch, a handler that is not needed and a recovery, and then waits for finish.
func branching(finish <-chan struct{}) *job.Job[struct{}] {
	type none = struct{}
	task := func(name string, err error) step.Step[none] {
		return step.Task(name, func(context.Context, *step.Env, none) error { return err })
	}
	wait := step.Task("merge", func(ctx context.Context, _ *step.Env, _ none) error {
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	return job.New("branching",
		job.OnFailure(task("fetch", nil), task("alert", nil)),
		job.Recover(task("enrich", errors.New("the <b>rates</b> service is down")), task("use-cache", nil)),
		job.Switch("size", func(context.Context, *step.Env, none) (string, error) { return "incremental-update", nil },
			map[string]step.Step[none]{
				"incremental-update": job.Seq(wait, task("index", nil)),
				"incremental-replay": task("replay", nil),
				"unchanged":          job.Seq[none](),
			}))
}

func TestFlowShowsWhichWayTheRunWent(t *testing.T) {
	t.Parallel()
	b, s := openTab(t), rig.New(t)
	pool, err := pgxpool.New(t.Context(), s.DatabaseURL)
	rig.Must(t, err)
	t.Cleanup(pool.Close)
	finish := make(chan struct{})
	branches := branching(finish)
	client, err := windrow.New(t.Context(), windrow.Config{DB: pool, Jobs: []job.Any{branches}})
	rig.Must(t, err)
	t.Cleanup(client.Close)
	_, err = windrow.Start(t.Context(), client, branches, struct{}{})
	rig.Must(t, err)

	b.do(chromedp.Navigate(serve(t, s).link))
	b.click(".live a")
	b.sees(".step.is-started", "merge")
	want := map[string]string{
		"fetch": "Completed", "alert": "Not run", "enrich": "Failed", "use-cache": "Completed",
		"replay": "Not run", "merge": "Running", "index": "Waiting",
	}
	if got := evaluate[map[string]string](b, `Object.fromEntries([...document.querySelectorAll('.step')].map(
		step => [step.querySelector('b').innerText, step.querySelector('.badge').innerText]))`); !maps.Equal(got, want) {
		t.Errorf("the steps show as %v, want %v", got, want)
	}
	if evaluate[bool](b, `[...document.querySelectorAll('.flow .label')].some(label => label.scrollWidth > label.clientWidth)`) {
		t.Error("a branch's label is cut off")
	}

	close(finish)
	b.sees(".title .badge", "Completed")
	b.click(".step.is-failed")
	b.sees(".notice", "the <b>rates</b> service is down")
	b.do(chromedp.EmulateViewport(360, 740))
	if evaluate[bool](b, `(flow => flow.scrollWidth > flow.clientWidth)(document.querySelector('.flow'))`) {
		t.Error("the flow is wider than a narrow window")
	}
}
