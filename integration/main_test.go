// Package integration tests the built programs from outside, on real processes and servers.
package integration

import (
	"bytes"
	"slices"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	exitFailed = iota + 1
	exitRefused
	exitStopped
	exitDone
)

// Statements by which the proxy knows the transactions of the arxiv job.
const (
	rawChunk     = `(?i)COPY .*text_json`
	articleChunk = `(?i)COPY .*arxiv_id`
	publishing   = `RENAME TO`
)

// runArxiv starts the job on a file.
func runArxiv(s rig.Site, path string, more ...string) *rig.Process {
	return s.Manager(append([]string{"run", "arxiv", "file=" + path, "--json"}, more...)...)
}

// generate writes a snapshot to the site, and returns it with its oracle.
func generate(t *testing.T, s rig.Site, seed uint64, records int) (path string, want rig.Arxiv) {
	t.Helper()
	want.Content = rig.Snapshot(t, seed, records)
	return s.Write("snapshot.jsonl", want.Content), want
}

// loaded returns a site whose tables hold a small snapshot, and a check that they still do.
func loaded(t *testing.T) (s rig.Site, path string, unchanged func()) {
	t.Helper()
	s = rig.New(t)
	path, want := generate(t, s, 1, 60)
	runArxiv(s, path).Exits(0)
	return s, path, func() {
		t.Helper()
		if _, differences := want.Compare(s); len(differences) > 0 {
			t.Errorf("the tables have changed: %q", differences)
		}
	}
}

// withLine returns content with a new line that has the given number.
func withLine(content []byte, number int, line string) []byte {
	return bytes.Join(slices.Insert(slices.Collect(bytes.Lines(content)), number-1, []byte(line+"\n")), nil)
}

// record is a line that has all that an article needs, with a title in JSON's spelling.
func record(title string) string {
	return `{"id":"0704.0010","doi":"10.1/x","title":"` + title + `","authors":"A","abstract":"B"}`
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
