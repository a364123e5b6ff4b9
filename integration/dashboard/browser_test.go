//go:build browser

package dashboard

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/windrow-batch/windrow/integration/rig"
)

// tab is a page in a headless Chromium of its own. An exception in the page, or
// anything that its content policy blocks, fails the test.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func openTab(t testing.TB) tab {
	t.Helper()
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	at := slices.IndexFunc(names, func(name string) bool { _, err := exec.LookPath(name); return err == nil })
	if at < 0 {
		t.Skip("Chromium is not installed")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(names[at]), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, quit := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, heard := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("the page reports: %s", message)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); quit(); <-heard })
	return tab{t, ctx}
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	rig.Must(b.t, chromedp.Do(ctx, actions...))
}

func evaluate[T any](b tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	rig.Must(b.t, err)
	return value
}

// sees waits until an element that matches selector shows text.
func (b tab) sees(selector, text string) {
	b.t.Helper()
	rig.Eventually(b.t, func() error {
		shown := evaluate[[]string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.innerText)`, selector))
		if !slices.ContainsFunc(shown, func(s string) bool { return strings.Contains(s, text) }) {
			return fmt.Errorf("%s shows %q, not %q; the page has:\n%s", selector, shown, text, evaluate[string](b, `document.body.innerText`))
		}
		return nil
	})
}

func (b tab) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector), chromedp.NodeVisible))
}

func (b tab) typeInto(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), keys, chromedp.NodeVisible))
}

func (b tab) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, fmt.Sprintf(`document.querySelectorAll(%q).length`, selector))
}
