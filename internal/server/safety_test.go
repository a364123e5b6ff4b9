package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/pkg/repo"
)

func TestEveryRouteWantsTheToken(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for path, methods := range new(server).routes() {
		path = apiRoot + pathParameter.ReplaceAllString(path, "1")
		for method := range methods {
			for _, given := range []string{"", "Bearer ", "Bearer " + testToken + "x", "Basic " + testToken, testToken} {
				s.send(method, path+"?token="+testToken, `{"job": "task"}`, "Authorization", given, "Cookie", "token="+testToken).is(401)
			}
		}
	}
	s.send("GET", "/metrics", "", "Authorization", "").is(401)
	s.send("GET", "/metrics", "").is(200)
	for _, path := range []string{"/", "/web/app.js", "/healthz", "/readyz", apiRoot + "/openapi.json"} {
		header := s.send("GET", path, "", "Authorization", "").is(200).header
		if policy := header.Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	}
	s.get("/executions").is(200, `"executions":[]`)
}

func TestOtherPagesCannotDriveIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const path, body = apiRoot + "/executions", `{"job": "task"}`
	s.send("POST", path, body, "Origin", "https://elsewhere.example").is(403)
	s.send("POST", path, body, "Sec-Fetch-Site", "same-site").is(403) // another port of this host
	preflight := s.send("OPTIONS", path, "", "Authorization", "", "Origin", "https://elsewhere.example", "Access-Control-Request-Method", "POST").is(401)
	if allowed := preflight.header.Get("Access-Control-Allow-Origin"); allowed != "" {
		t.Errorf("it lets %s in", allowed)
	}
	s.get("/executions").is(200, `"executions":[]`)
	s.send("POST", path, body, "Origin", s.url, "Sec-Fetch-Site", "same-origin").is(202)
}

func TestFilesMustLieInAllowedFolders(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	secret, fine := s.write(s.outside, "secret.jsonl", "classified\n"), s.write(s.inside, "a[1].jsonl", `{"id":1}`+"\n")
	s.write(s.inside, "a2.jsonl", `{"id":2}`+"\n")
	in := func(name string) string { return s.inside + "/" + name }
	must(t, errors.Join(os.Symlink(secret, in("link.jsonl")), os.Symlink(s.outside, in("door")),
		os.Symlink(s.outside+"/missing", in("dangling")), os.Symlink(fine, in("latest"))))
	relative, err := filepath.Rel(filepath.Dir(s.inside), secret)
	must(t, err)

	launch := func(name, location string) answer {
		return s.post("/executions", fmt.Sprintf(`{"job": "read", "params": {%q: %q}}`, name, location))
	}
	// What is missing is refused like what is there, so the answer tells nothing of other folders.
	for _, location := range []string{
		secret, s.outside + "/missing", s.outside, in("../" + relative), in("link.jsonl"), in("door/secret.jsonl"), in("door/missing"),
		in("dangling"), in("missing/../link.jsonl"), "safety_test.go", "file://" + secret, s.url + "/healthz",
	} {
		for _, name := range []string{"file", "files"} {
			launch(name, location).is(403, "--allow-dir").lacks("classified")
		}
	}
	for _, pattern := range []string{in("*.jsonl"), in("door/*"), in("d??r/s*"), in("*/nothing"), in("../*/*.jsonl"), s.inside + "*/s*", s.outside + "/x*"} {
		launch("files", pattern).is(403).lacks("secret")
	}
	s.post("/executions", `{"job": "read", "params": {"file": "`+fine+`\u0000"}}`).is(403)
	launch("file", strings.Replace(s.url, "//", "//hunter2@", 1)+"/a.jsonl?signature=hunter2").is(403, s.url+"/a.jsonl ").lacks("hunter2")
	launch("file", in("missing")).is(400, "no such file")
	s.get("/executions").is(200, `"executions":[]`)

	s.get(s.reaches(launch("file", in("latest")), repo.Completed)).is(200, `"read":1`)
	s.get(s.reaches(launch("files", fine), repo.Completed)).is(200, `"read":1`)
	s.get(s.reaches(launch("files", in("a*.jsonl")), repo.Completed)).is(200, `"read":2`)
}

func TestOutputsMustLieInAllowedFolders(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	must(t, os.Symlink(s.outside, s.inside+"/door"))
	launch := func(out string) answer {
		return s.post("/executions", fmt.Sprintf(`{"job": "write", "params": {"out": %q}}`, out))
	}
	for _, out := range []string{s.outside + "/out.jsonl", s.inside + "/door/new/out.jsonl", s.inside + "/../out.jsonl"} {
		launch(out).is(403, "--allow-dir")
	}
	s.reaches(launch(s.inside+"/new/out.jsonl"), repo.Completed)
	for folder, want := range map[string]int{s.outside: 0, s.inside + "/new": 1} {
		if entries, err := os.ReadDir(folder); err != nil || len(entries) != want {
			t.Errorf("%s holds %v (%v), want %d files", folder, entries, err, want)
		}
	}
}

func TestRestartKeepsItsOwnFilesAndTakesNoOthers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	own, secret := s.write(s.outside, "own.jsonl", "{\"id\":1}\nbad\n"), s.write(s.outside, "secret.jsonl", "classified\n")
	job := s.engine.Jobs.Jobs["read"]
	params, err := job.Parse(nil, []string{"file=" + own})
	must(t, err)
	launch, err := s.engine.Submit(t.Context(), manager.Request{Job: job, Params: params}) // as the command line does
	must(t, err)
	_, err = s.engine.Follow(t.Context(), launch)
	must(t, err)

	for _, name := range []string{"file", "extra"} {
		s.post("/executions/1/restart", fmt.Sprintf(`{"params": {%q: %q}}`, name, secret)).is(403)
	}
	must(t, errors.Join(os.Rename(own, own+".kept"), os.Symlink(secret, own)))
	s.post("/executions/1/restart", "").is(409, "has changed")
	must(t, os.Rename(own+".kept", own))
	s.get(s.reaches(s.post("/executions/1/restart", `{"max_rejects": 1}`), repo.Completed)).is(200, `"written":1`, `"rejected":1`)
}

func TestRestartCannotMoveItsOutput(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.reaches(s.post("/executions", fmt.Sprintf(`{"job": "write", "params": {"out": %q, "fail": true}}`, s.inside+"/out.jsonl")), repo.Failed)
	s.post(run+"/restart", fmt.Sprintf(`{"params": {"out": %q, "fail": false}}`, s.outside+"/out.jsonl")).is(409, "cannot be restarted")
	s.reaches(s.post(run+"/restart", `{"params": {"fail": false}}`), repo.Completed)
	if entries, err := os.ReadDir(s.outside); err != nil || len(entries) > 0 {
		t.Errorf("%s holds %v (%v)", s.outside, entries, err)
	}
}

func TestSlowLaunchesDoNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.reaches(s.post("/executions", `{"job": "task", "params": {"then": "wait"}}`), repo.Started)
	handler := New(Config{Manager: s.engine.Manager, Token: testToken, Health: http.NotFoundHandler(), Metrics: http.NotFoundHandler()})
	post := func(ctx context.Context, path, body string) int {
		request, answer := httptest.NewRequestWithContext(ctx, "POST", apiRoot+path, strings.NewReader(body)), httptest.NewRecorder()
		request.Header = http.Header{"Authorization": {"Bearer " + testToken}, "Content-Type": {"application/json"}}
		handler.ServeHTTP(answer, request)
		return answer.Code
	}
	var launches sync.WaitGroup
	t.Cleanup(launches.Wait)
	for range maxLooks {
		launches.Go(func() {
			post(t.Context(), "/executions", fmt.Sprintf(`{"job": "task", "params": {"n": %d}}`, slowToCheck))
		})
		<-checking
	}
	ctx, cancel := context.WithTimeout(t.Context(), requestTimeout/2) // before the launches give up
	defer cancel()
	if status := post(ctx, run+"/stop", ""); status != http.StatusAccepted {
		t.Errorf("the stop got %d", status)
	}
}

func TestURLsMustLieUnderAnAllowedPrefix(t *testing.T) {
	t.Parallel()
	allowed, err := Allow([]string{"s3://bucket/drop", "https://files.example/", "env:DROP", "."})
	must(t, err)
	for location, want := range map[string]bool{
		"s3://bucket/drop/a.csv": true, "s3://bucket/drop/2024/*.csv": true, "https://files.example/a.csv?v=2": true,
		"env:DROP": true, "env:DROP2": false, "./env:DROP2": true, "drop.csv": true,
		"s3://bucket/dropped/a.csv": false, "s3://bucket/drop*/a.csv": false, "s3://bucket2/drop/a.csv": false,
		"s3://bucket/drop/../a.csv": false, "s3://bucket/drop/%2e%2e/a.csv": false, "s3://bucket/drop/%252e%252e/a.csv": false,
		`s3://bucket/drop/..\a.csv`: false, "s3://bucket/drop/..;/a.csv": false, "s3://bucket/%64rop/a.csv": false,
		"http://files.example/a.csv": false, "https://files.example:8443/a.csv": false,
		"https://files.example.other.example/a.csv": false, "https://files.example@other.example/a.csv": false,
	} {
		if allowed.holds(location) != want {
			t.Errorf("%s: allowed is %v", location, !want)
		}
	}
	if none := (Allowed{}); none.holds("s3://bucket/drop/a.csv") || none.holds(t.TempDir()) {
		t.Error("something is allowed by default")
	}
	for _, prefix := range []string{"s3://", "file:///data", "https://user:hunter2@files.example/"} {
		if _, err := Allow([]string{prefix}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", prefix, err)
		}
	}
}
