package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// showProgress draws bars on a terminal, and otherwise prints a line now and then.
// It reads the same stored state as the status verb, so it works for any run.
func (a *app) showProgress(ctx context.Context, store *repo.Store, id int64) (hide func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		show, pause := a.printProgress, func(elapsed time.Duration) time.Duration {
			return min(max(elapsed/10, 2*time.Second), 30*time.Second) // a long run must not flood its log
		}
		if isTerminal(os.Stderr) {
			bars := newBars(a.stderr)
			defer bars.remove()
			show, pause = bars.show, func(time.Duration) time.Duration { return 250 * time.Millisecond }
		}
		meters := map[string]*meter{}
		for started := time.Now(); flow.Sleep(ctx, pause(time.Since(started))) == nil; {
			report, err := store.Report(ctx, id)
			if err != nil {
				continue // the manager says so if it matters
			}
			for _, step := range report.Steps {
				if meters[step.Name] == nil {
					meters[step.Name] = &meter{}
				}
				if step.Status != repo.Pending {
					show(meters[step.Name].read(step, report.Steps))
				}
			}
		}
	})
	return func() { cancel(); watching.Wait() }
}

// meter works out a step's rate from its last few seconds.
type meter struct{ samples []repo.StepReport }

// reading is a step's progress, in words.
type reading struct {
	step    repo.StepReport
	name    string // padded to that of the longest
	figures string
}

func (m *meter) read(step repo.StepReport, all []repo.StepReport) reading {
	const memory = 10 // seconds
	for len(m.samples) > 1 && step.Seconds-m.samples[1].Seconds > memory {
		m.samples = m.samples[1:]
	}
	figures := fmt.Sprintf("%3.0f%%  %s rows", 100*step.Progress, humanize.Comma(step.Read))
	if step.Progress == 0 && step.Read > 0 { // a packed input, whose length is not known
		figures = humanize.Comma(step.Read) + " rows"
	}
	if step.Status != repo.Started {
		figures += "  " + strings.ToLower(string(step.Status)) + " in " + span(step.Seconds)
	} else if m.samples = append(m.samples, step); len(m.samples) > 1 {
		since := m.samples[0]
		elapsed := step.Seconds - since.Seconds
		figures += fmt.Sprintf("  %s/s", humanize.Comma(int64(float64(step.Read-since.Read)/elapsed)))
		if gained := step.Progress - since.Progress; gained > 0 {
			figures += fmt.Sprintf("  %s left", time.Duration((1-step.Progress)/gained*elapsed+1)*time.Second)
		}
	}
	width := 0
	for _, other := range all {
		width = max(width, len(other.Name))
	}
	return reading{step, fmt.Sprintf("%-*s", width, step.Name), figures}
}

func (a *app) printProgress(r reading) {
	if r.step.Status == repo.Started {
		fmt.Fprintf(a.stderr, "%s  %s\n", r.name, r.figures)
	}
}

// bars is the live display.
type bars struct {
	console  *console
	progress *mpb.Progress
	byStep   map[string]*bar
}

type bar struct {
	*mpb.Bar
	latest atomic.Pointer[reading]
}

func newBars(c *console) *bars {
	b := &bars{console: c, progress: mpb.New(mpb.WithOutput(os.Stderr)), byStep: map[string]*bar{}}
	c.redirect(b.progress)
	return b
}

func (b *bars) show(r reading) {
	if known := b.byStep[r.step.Name]; known != nil {
		known.latest.Store(&r)
		return
	}
	added := &bar{}
	added.latest.Store(&r)
	// Add fails only after Wait.
	added.Bar, _ = b.progress.Add(0, mpb.BarFillerFunc(func(w io.Writer, space decor.Statistics) error {
		const figuresWidth = 48
		r := added.latest.Load()
		width := min(max(space.AvailableWidth-len(r.name)-figuresWidth, 5), 40)
		filled := int(r.step.Progress * float64(width))
		line := fmt.Sprintf("%s %s%s %s", r.name, strings.Repeat("█", filled), strings.Repeat("░", width-filled), r.figures)
		_, err := io.WriteString(w, cell(line, max(space.AvailableWidth, 10)))
		return err
	}), mpb.BarFillerTrim())
	b.byStep[r.step.Name] = added
}

// remove clears the bars, as the closing table takes their place.
func (b *bars) remove() {
	b.console.redirect(os.Stderr)
	for _, bar := range b.byStep {
		bar.Abort(true)
	}
	b.progress.Wait()
}
