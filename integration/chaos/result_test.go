package chaos

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/integration/rig"
)

// wrongResult begins the message of every check that finds lost, doubled or altered records.
const wrongResult = "WRONG RESULT"

// A result is all that a completed run has made.
type result struct {
	output  map[string]string // digests, by table or file
	rows    int
	steps   []rig.Step
	rejects []string
}

// expected returns the result of an undisturbed run, which the first round of a workload makes.
func (r *round) expected() *result {
	w := r.work
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.undisturbed == nil {
		s := r.freshSite()
		s.Manager(strings.Fields(w.command)...).Exits(0)
		got := w.result(r, s)
		if got.rows != w.rows || len(got.rejects) != w.rejects {
			r.t.Fatalf("an undisturbed run made %d rows and %d rejects, want %d and %d", got.rows, len(got.rejects), w.rows, w.rejects)
		}
		w.undisturbed = got
	}
	return w.undisturbed
}

// result reads the output as it is now, and the counts and rejects of the first run that completed.
func (w *workload) result(r *round, s rig.Site) *result {
	got := &result{}
	got.output, got.rows = w.output(r, s)
	id := rig.Value[string](s, `SELECT min(id)::text FROM windrow.windrow_execution WHERE status = 'COMPLETED'`)
	got.steps = rig.Decode[rig.Report](s.Manager("status", id, "--json").Exits(0)).Steps
	got.rejects = rig.Value[[]string](s, `SELECT ARRAY(
		SELECT concat_ws(' ', s.name, r.position, encode(r.raw, 'escape')) FROM windrow.windrow_reject r
		JOIN windrow.windrow_step s ON s.id = r.step_id JOIN windrow.windrow_execution e USING (instance_id) WHERE e.id = $1::text::bigint ORDER BY 1)`, id)
	return got
}

// output sums up every table and file that shows. A private folder shows too.
func (w *workload) output(r *round, s rig.Site) (digests map[string]string, rows int) {
	digests = map[string]string{}
	for i, table := range w.tables {
		if !rig.Value[bool](s, `SELECT to_regclass($1) IS NOT NULL`, table) {
			continue
		}
		if digests[table] = s.Digest(table); i == 0 {
			rows = rig.Value[int](s, `SELECT count(*) FROM `+table)
		}
	}
	entries, err := os.ReadDir(filepath.Join(s.Dir, "out"))
	if !errors.Is(err, fs.ErrNotExist) {
		rig.Must(r.t, err)
	}
	for _, entry := range entries {
		if digests[entry.Name()] = "a folder"; entry.IsDir() {
			continue
		}
		content, err := os.ReadFile(filepath.Join(s.Dir, "out", entry.Name()))
		rig.Must(r.t, err)
		digests[entry.Name()] = fmt.Sprintf("%d bytes, %x", len(content), sha256.Sum256(content))
		if !strings.HasSuffix(entry.Name(), ".manifest.json") {
			rows += bytes.Count(content, []byte("\n"))
		}
	}
	return digests, rows
}

func (r *round) compare(got, want *result) {
	r.compareOutput(got.output, want.output)
	if !slices.Equal(got.steps, want.steps) {
		r.t.Errorf("%s: the steps are %+v, want %+v", wrongResult, got.steps, want.steps)
	}
	var rejected int64
	for _, step := range got.steps {
		if rejected += step.Rejected; step.Read != step.Written+step.Filtered+step.Rejected {
			r.t.Errorf("%s: the counts do not add up: %+v", wrongResult, step)
		}
	}
	if !slices.Equal(got.rejects, want.rejects) || int(rejected) != len(got.rejects) {
		r.t.Errorf("%s: %d rejects are counted, and these are kept: %q, want %q", wrongResult, rejected, got.rejects, want.rejects)
	}
}

func (r *round) compareOutput(got, want map[string]string) {
	names := maps.Clone(got)
	maps.Copy(names, want)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if got[name] != want[name] {
			r.t.Errorf("%s: %s is %q, want %q", wrongResult, name, got[name], want[name])
		}
	}
}
