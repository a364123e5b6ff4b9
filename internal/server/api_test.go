package server

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/pkg/repo"
)

func TestLaunchStopRestart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.get("/executions").is(200, `"executions":[]`)
	s.get("/jobs").is(200, `"name":"task"`, s.inside)
	const waiting = `{"job": "task", "params": {"n": 9007199254740993, "then": "wait"}}`
	first := s.reaches(s.post("/executions", waiting).is(202, `"id":1,`, `"n":9007199254740993`), repo.Started)
	s.post("/executions", waiting).is(202, `"id":1,`) // a retry joins the run
	s.post("/executions", `{"job": "task", "params": {"n": 9007199254740993}, "again": true}`).is(409, "still running")
	s.eventually("a worker holds it", func() bool { return strings.Contains(s.get("/workers").body, `"step":"act"`) })
	s.get("/overview").is(200, `"live":[{"id":1,`)
	s.get(first+"/map?step=act").is(200, `"running":1`, `"silent":false`)
	s.post(first+"/restart", "").is(409, "STARTED")
	s.post(first+"/abandon", "").is(409, "is running")

	s.reaches(s.post(first+"/stop", ""), repo.Stopped)
	s.post(first+"/stop", "").is(409, "already ended")
	s.post(first+"/restart", `{"params": {"n": 2}}`).is(409, "identifying")
	second := s.reaches(s.post(first+"/restart", `{"params": {"then": "end"}}`), repo.Completed)
	s.post(first+"/restart", "").is(409, "as run 2")
	s.get(second+"/activity").is(200, `"attempts":[{"id":1,"status":"STOPPED"},{"id":2,"status":"COMPLETED"}]`, `"kind":"step"`)
	s.get(second+"/partitions?step=act").is(200, `"attempts":2`, `"takeovers":0`)
	s.post("/executions", waiting).is(409, "already complete", `"id":2`)

	report, err := s.engine.Store.Report(t.Context(), 2)
	must(t, err)
	printed, err := json.Marshal(report)
	must(t, err)
	s.get(second).is(200, string(printed))
}

func TestFailureShowsWithoutItsPasswordUntilAbandoned(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.reaches(s.post("/executions", `{"job": "task", "params": {"then": "fail"}}`), repo.Failed)
	for _, path := range []string{run, run + "/activity", run + "/map?step=act", run + "/partitions?step=act", "/executions", "/overview"} {
		s.get(path).is(200, "cannot reach postgres://app:xxxxx@db/shop").lacks("hunter2")
	}
	for _, body := range []string{
		`{"job": "write", "params": {"out": "postgres://app:hunter2@db"}}`, `{"job": "postgres://app:hunter2@db"}`,
		`{"job": "task", "params": {"password": "hunter2"}}`, `{"job": "task", "partitions": "hunter2"}`,
	} {
		s.post("/executions", body).is(400).lacks("hunter2")
	}
	s.post(run+"/abandon", "").is(200, "ABANDONED").lacks("hunter2")
	s.get("/overview").is(200, `"failures":[]`)
	s.post(run+"/abandon", "").is(409)
}

// pages follows a list to its end, two items at a time.
func pages[T any](s *site, path, list, cursor string) (all []T) {
	s.t.Helper()
	for next := ""; ; {
		page := decoded[map[string]json.RawMessage](s.get(path + "limit=2" + next).is(200))
		var items []T
		must(s.t, json.Unmarshal(page[list], &items))
		if len(items) == 0 || len(items) > 2 {
			s.t.Fatalf("%s has a page of %d", path, len(items))
		}
		if all = append(all, items...); string(page["next"]) == "null" {
			return all
		}
		next = "&" + cursor + "=" + string(page["next"])
	}
}

func TestListsArePagedAndFiltered(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for n, status := range []repo.Status{repo.Completed, repo.Failed, repo.Completed, repo.Completed} {
		then := map[repo.Status]string{repo.Completed: "end", repo.Failed: "fail"}[status]
		s.reaches(s.post("/executions", fmt.Sprintf(`{"job": "task", "params": {"n": %d, "then": %q}}`, n, then)), status)
	}
	type id struct{ ID int64 }
	for query, want := range map[string][]id{"": {{4}, {3}, {2}, {1}}, "job=task&status=completed&": {{4}, {3}, {1}}} {
		if got := pages[id](s, "/executions?"+query, "executions", "before"); !slices.Equal(got, want) {
			t.Errorf("%q lists %v, want %v", query, got, want)
		}
	}
	s.get("/executions?job=read").is(200, `"executions":[]`)
}

func TestRejectsAndPartitions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	bad := []string{"<script>alert(1)</script>", "caf\xe9", "x" + strings.Repeat("é", listedRawBytes), "{", "}"}
	var content strings.Builder
	for _, line := range bad {
		content.WriteString(strings.Repeat(`{"id":1}`+"\n", 99) + line + "\n")
	}
	run := s.reaches(s.post("/executions", fmt.Sprintf(`{"job": "read", "params": {"file": %q}, "max_rejects": 5, "partitions": 7}`,
		s.write(s.inside, "items.jsonl", content.String()))), repo.Completed)

	rejects := pages[listedReject](s, run+"/rejects?", "rejects", "after")
	if len(rejects) != len(bad) {
		t.Fatalf("got %d rejects, want %d", len(rejects), len(bad))
	}
	for i, r := range rejects {
		whole := s.get(fmt.Sprint(run, "/rejects/", r.ID)).is(200)
		if whole.body != bad[i] || r.Line != int64(100*(i+1)) || r.RawSize != len(bad[i]) || r.Cut != (i == 2) || (r.RawBase64 != nil) != (i == 1) {
			t.Errorf("reject %d is %.200v, with the bytes %.50q", i, r, whole.body)
		}
		if !strings.HasPrefix(whole.header.Get("Content-Disposition"), "attachment") {
			t.Error("a browser might render the record")
		}
	}
	if rejects[0].Raw != bad[0] || rejects[2].Raw != bad[2][:listedRawBytes-1] {
		t.Errorf("the listed text is %q, and %d bytes of the long record", rejects[0].Raw, len(rejects[2].Raw))
	}
	other := s.reaches(s.post("/executions", `{"job": "task"}`), repo.Completed)
	s.get(fmt.Sprint(other, "/rejects/", rejects[0].ID)).is(404)

	var read int64
	for i, p := range pages[repo.PartitionView](s, run+"/partitions?step=items&", "partitions", "from") {
		if read += p.Read; p.Number != i || p.Progress != 1 || p.Straggler {
			t.Errorf("partition %d is %+v", i, p)
		}
	}
	if read != 500 {
		t.Errorf("the partitions have read %d records, want 500", read)
	}
	s.get(run+"/map?step=items&cells=3").is(200, `{"first":3,"partitions":3,"progress":1,"completed":3},{"first":6,"partitions":1,`, `"notable":[]`)
	s.get(run+"/activity").is(200, `"read":500}],"attempts"`)
}

func TestMalformedRequestsAreRefusedByCause(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for body, cause := range map[string]string{
		``:                                       "names no job",
		`{`:                                      "not valid JSON",
		`[]`:                                     "a JSON object",
		`{"job": "task"} {}`:                     "not valid JSON",
		`{"job": "task", "job": "read"}`:         "duplicate",
		`{"job": "task", "parms": {}}`:           `no field \"parms\"`,
		`{"job": "nope"}`:                        "its jobs are read, task, write",
		`{"job": "task", "params": {"m": 1}}`:    "no parameter",
		`{"job": "task", "params": {"n": 1.5}}`:  "not a valid integer",
		`{"job": "task", "params": {"n": null}}`: "must be a string",
		`{"job": "task", "params": {"n": [1, 2]}}`: "given twice",
		`{"job": "task", "partitions": 1000001}`:   "partitions must be at most 1,000,000",
		`{"job": "task", "max_rejects": -1}`:       "max_rejects must be at least 0",
		`{"job": "task", "chunk_size": "9"}`:       "wrong type",
		`{"job": "task", "timeout": "soon"}`:       "a duration",
	} {
		s.post("/executions", body).is(400, cause)
	}
	s.post("/executions", `{"job": "`+strings.Repeat("x", maxBodyBytes)+`"}`).is(413)
	s.send("POST", apiRoot+"/executions", `{"job": "task"}`, "Content-Type", "text/plain").is(415)
	for _, query := range []string{"limit=0", "limit=1001", "before=x", "status=lost", "jobs=task", "job=a&job=b", "job=%00", "job=%ff", "job=%"} {
		s.get("/executions?" + query).is(400)
	}
	s.get("/executions/x").is(400)
	s.get("/executions/1").is(404)
	s.post("/executions/1/stop", "").is(404)
	s.get("/executions/1/stop").is(405, "only POST")
	s.get("/nothing").is(404, "openapi.json")
	s.get("/executions").is(200, `"executions":[]`)
	s.get(s.reaches(s.post("/executions", `{"job": "task"}`), repo.Completed)+"/map?step=nope").is(400, "one of [act]")
}

func TestPaceFallsWhileAStepIsStuck(t *testing.T) {
	t.Parallel()
	step := repo.StepReport{Name: "load", Status: repo.Started}
	step.Read, step.Progress = 4000, 0.25
	samples := []repo.Sample{{Step: "load", Seconds: 1, Read: 10}, {Step: "load", Seconds: 20, Read: 2000}, {Step: "other", Seconds: 20}, {Step: "load", Seconds: 40, Read: 4000}}
	for now, want := range map[float64]string{
		40: `[{"step":"load","records_per_second":100,"seconds_left":120}]`,
		45: `[{"step":"load","records_per_second":80,"seconds_left":150}]`,
		70: `[{"step":"load","records_per_second":0,"seconds_left":null}]`,
	} {
		got, err := json.Marshal(pacesOf(&repo.Report{Execution: &repo.Execution{Seconds: now}, Steps: []repo.StepReport{step}}, samples))
		if must(t, err); string(got) != want {
			t.Errorf("after %v s: got %s, want %s", now, got, want)
		}
	}
}

func TestAQueryOnAChangeIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.reaches(s.post("/executions", `{"job": "task", "params": {"then": "fail"}}`), repo.Failed)
	s.post("/executions?again=true", `{"job": "task"}`).is(400, "JSON body")
	for _, verb := range []string{"/restart", "/stop", "/abandon"} {
		s.post(run+verb+"?max_rejects=5", "").is(400, "JSON body")
	}
	s.get("/executions").is(200, `"FAILED"`).lacks(`"id":2`)
}

func TestOverviewSaysWhenItLeavesFailuresOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for n := range overviewFailures + 1 {
		s.get("/overview").is(200, `"more_failures":false`, `"more_live":false`)
		s.reaches(s.post("/executions", fmt.Sprintf(`{"job": "task", "params": {"n": %d, "then": "fail"}}`, n)), repo.Failed)
	}
	s.get("/overview").is(200, `"more_failures":true`, `{"id":2,`).lacks(`{"id":1,`)
}
