//go:build browser

package dashboard

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/integration/rig/jobs"
)

const markup = `<img src=x onerror='document.title=1'><script>document.title=1</script><b id=bold>`

// items returns the job split's input. That job rejects the 101st, which holds markup.
func items(s rig.Site, name string) string {
	var lines bytes.Buffer
	for id := 1; id <= 200; id++ {
		note := "plain"
		if id == 101 {
			note = markup
		}
		fmt.Fprintf(&lines, `{"id":%d,"note":"%s"}`+"\n", id, note)
	}
	return s.Write(name, lines.Bytes())
}

// gates holds the job split up at each of the even ids, until open is called for it.
func gates(t *testing.T, s rig.Site, ids ...int) (open func(id int)) {
	t.Helper()
	s.Exec(jobs.SplitTables + `;
		CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(NEW.id); RETURN NEW; END';
		CREATE TRIGGER gate BEFORE INSERT ON evens FOR EACH ROW EXECUTE FUNCTION gate()`)
	keeper := s.Connect()
	t.Cleanup(func() { _ = keeper.Close(t.Context()) })
	call := func(function string, id int) {
		_, err := keeper.Exec(t.Context(), "SELECT "+function+"($1::bigint)", id)
		rig.Must(t, err)
	}
	for _, id := range ids {
		call("pg_advisory_lock", id)
	}
	return func(id int) { call("pg_advisory_unlock", id) }
}

func TestWatchStopRestartAndOpenAReject(t *testing.T) {
	t.Parallel()
	b, s := openTab(t), rig.New(t).Custom()
	open := gates(t, s, 42, 82)
	server := serve(t, s, "--allow-dir", s.Dir)
	b.do(chromedp.Navigate(server.link))
	b.sees(".empty", "No runs yet")
	if hash := evaluate[string](b, `location.hash`); hash != "#/" {
		t.Errorf("the address bar keeps %q", hash)
	}

	server.call(http.StatusAccepted, "POST", "api/v1/executions",
		fmt.Sprintf(`{"job": "split", "params": {"file": %q}, "partitions": 1, "chunk_size": 10}`, items(s, "<i>items.jsonl")))
	b.sees(".live", "file=<i>items.jsonl")
	b.click(".live a")
	const written = `[data-figure="Written"]`
	b.sees(written, "20")
	b.sees(".notice", "a lock is held by")
	open(42)
	b.sees(written, "40")

	// By keyboard: the focus moves to the button that confirms.
	b.typeInto(`[data-verb="stop"]`, kb.Enter)
	b.sees(":focus", "Stop the run")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.sees(".title .badge", "Stop")
	open(82)
	b.sees(".title .badge", "Stopped")

	b.click(`[data-verb="restart"]`)
	b.click(".confirm .primary")
	b.sees("h1", "split #2")
	b.sees(".title .badge", "Completed")
	if rows := rig.Value[[]int64](s, `SELECT ARRAY[evens, odds] FROM totals`); rows[0] != 100 || rows[1] != 99 {
		t.Errorf("the tables hold %v rows, want 100 and 99", rows)
	}

	b.click(".reject summary")
	b.sees(".reject .place", "<i>items.jsonl line 101")
	b.sees(".reject .raw", markup)
	if made := b.count("main img, main script, #bold, main i:not(.cell)"); made > 0 || evaluate[string](b, `document.title`) != "split #2 · Windrow" {
		t.Errorf("the markup took effect: it made %d elements", made)
	}
	if foreign := evaluate[[]string](b, `performance.getEntriesByType('resource').map(r => r.name).filter(url => !url.startsWith(location.origin + '/'))`); len(foreign) > 0 {
		t.Errorf("the page fetched %q", foreign)
	}

	b.do(chromedp.EmulateViewport(360, 740))
	for hash, heading := range map[string]string{"#/runs/1": "split #1", "#/": "Runs", "#/jobs": "Jobs", "#/workers": "Workers"} {
		b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`location.hash = %q`, hash)))
		b.sees("h1", heading)
		if evaluate[bool](b, `document.documentElement.scrollWidth > innerWidth`) {
			t.Errorf("%s is wider than a narrow window", hash)
		}
	}
}

func TestTakeoverStandsOut(t *testing.T) {
	t.Parallel()
	b, s := openTab(t), rig.Distributed(t).Custom()
	open := gates(t, s, 2)
	server, doomed := serve(t, s, "--allow-dir", s.Dir), s.Worker()
	b.do(chromedp.Navigate(server.link))
	server.call(http.StatusAccepted, "POST", "api/v1/executions",
		fmt.Sprintf(`{"job": "split", "params": {"file": %q}, "partitions": 4}`, items(s, "items.jsonl")))
	b.click(".live a")
	b.sees(`[aria-label="Partitions"]`, "3 of 4 done")
	b.sees(`[aria-label="Partitions"] td`, "Straggling")
	if b.count(".map .taken") != 0 {
		t.Error("a takeover shows before there was one")
	}
	doomed.Kill()
	s.Worker()
	b.sees(".map .taken", "0")
	open(2)
	b.sees(".title .badge", "Completed")

	b.click(".step")
	b.sees(`[data-figure="Progress"] + .note`, "evens")
	b.typeInto(".map .cell", kb.ArrowRight)
	b.do(chromedp.KeyEvent(kb.Enter))
	b.sees(`[aria-label="Partitions"] footer`, "Partition 1")
}

func TestSignInLaunchFailAndAbandon(t *testing.T) {
	t.Parallel()
	b, s := openTab(t), rig.New(t).Custom()
	s.Exec(jobs.CountTable + `; ALTER TABLE numbers ADD CONSTRAINT never_seven CHECK (n <> 7)`)
	server := serve(t, s)
	b.do(chromedp.Navigate(server.url + "#/jobs"))
	b.typeInto(`[name="token"]`, "wrong"+kb.Enter)
	b.sees(".refused", "not this server")
	b.do(chromedp.Evaluate[chromedp.Void](`document.forms[0].reset()`))
	b.typeInto(`[name="token"]`, server.token+kb.Enter)

	b.click(".job summary")
	b.typeInto(`[open] [name="param:rows"]`, "<b>"+kb.Enter)
	b.sees("[open] .notice", `"<b>" is not a valid integer`)
	b.do(chromedp.Evaluate[chromedp.Void](`document.querySelector('[open] [name="param:rows"]').value = 9`))
	b.click("[open] .primary")
	b.sees(".notice", "never_seven")

	b.click(".brand")
	b.sees(".failure", "never_seven")
	b.click(".failure a")
	b.click(`[data-verb="abandon"]`)
	b.click(".confirm .danger")
	b.sees(".title .badge", "Abandoned")

	b.click(".brand")
	b.typeInto(`[name="status"]`, "Failed")
	b.sees(".empty", "No run matches")
	b.click(".empty a")
	b.sees("td", "Abandoned")
	if filter := evaluate[string](b, `document.querySelector('[name="status"]').value`); filter != "" {
		t.Errorf("the cleared filter still shows %s", filter)
	}

	s.Write("orders.csv", []byte("id,note\n1,a\n"))
	s.Manager("load", "orders.csv", "--table", "orders").Exits(0)
	b.sees("td .params", "files=orders.csvtable=orders")
	server.Kill()
	b.sees(".notice", "out of date")
}
