// Package dashboard tests serve from outside: as a process and, with the build tag
// browser, in headless Chromium.
package dashboard

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/integration/rig/jobs"
)

const exitRefused = 2

func TestMain(m *testing.M) {
	if err := os.Unsetenv("WINDROW_TOKEN"); err != nil {
		panic(err)
	}
	rig.Main(m)
}

// served is a running serve.
type served struct {
	*rig.Process
	t                testing.TB
	link, url, token string
}

func serve(t testing.TB, s rig.Site, args ...string) served {
	t.Helper()
	return awaitLink(t, s.Manager(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...))
}

func awaitLink(t testing.TB, p *rig.Process) served {
	t.Helper()
	link := strings.TrimPrefix(p.FirstLine(), "dashboard: ")
	url, token, _ := strings.Cut(link, "#token=")
	return served{p, t, link, url, token}
}

// call makes a request, and expects a status.
func (s served) call(want int, method, path, body string) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	rig.Must(s.t, err)
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	rig.Must(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	rig.Must(s.t, err)
	if response.StatusCode != want {
		s.t.Fatalf("%s %s: got %d %s, want %d", method, path, response.StatusCode, answer, want)
	}
}

func TestGeneratedTokenIsPrintedButNotLogged(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	first, second := serve(t, s), serve(t, s)
	first.call(http.StatusOK, "GET", "api/v1/executions", "")
	first.call(http.StatusOK, "GET", "metrics", "")
	if len(first.token) < 26 || strings.Contains(first.Stderr(), first.token) {
		t.Errorf("the token %q is short, or is in the log", first.token)
	}
	second.token = first.token
	second.call(http.StatusUnauthorized, "GET", "api/v1/executions", "")
	second.call(http.StatusUnauthorized, "GET", "metrics", "")
	second.call(http.StatusOK, "GET", "readyz", "")
}

func TestGivenTokenIsNeverPrinted(t *testing.T) {
	const token = "given-by-the-operator"
	t.Setenv("WINDROW_TOKEN", token+"\n")
	s := rig.New(t)
	server := serve(t, s, "--verbose")
	server.token = token
	server.call(http.StatusOK, "GET", "api/v1/executions", "")
	server.Signal(os.Interrupt)
	if server.Exits(0); strings.Contains(server.Stdout()+server.Stderr(), token) {
		t.Error("the token was printed")
	}
	t.Setenv("WINDROW_TOKEN", "two words")
	s.Manager("serve").Exits(exitRefused).Says("WINDROW_TOKEN")
}

func TestCheckSaysWhetherAServerIsReady(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Manager("serve", "--check", strings.Trim(strings.TrimPrefix(serve(t, s).url, "http:"), "/")).Exits(0)
	s.Manager("serve", "--check", rig.Refusing(t)).Exits(1)
}

func TestTakenDefaultPortGivesWayToAFreeOne(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	taken, err := net.Listen("tcp", "127.0.0.1:8080")
	if err != nil {
		t.Skipf("the default port is not this test's to hold: %v", err)
	}
	defer taken.Close()
	server := awaitLink(t, s.Manager("serve"))
	server.Says("default address is in use")
	server.call(http.StatusOK, "GET", "healthz", "")
	if !strings.HasPrefix(server.url, "http://127.0.0.1:") {
		t.Errorf("it listens at %s, not on loopback", server.url)
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer taken.Close()
	s.Manager("serve", "--listen", taken.Addr().String()).Exits(exitRefused).Says("in use", "--listen")
	s.Manager("serve", "--listen", "").Exits(exitRefused).Says("--listen is empty")
	s.Manager("serve", "--allow-dir", "").Exits(exitRefused).Says("not a folder")
	s.Manager("serve", "--allow-dir", "missing").Exits(exitRefused).Says(`"missing" is not a folder`)
}

func TestRemoteInputsAreFetchedOnlyIfAllowed(t *testing.T) {
	var strays atomic.Int32
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/drop/") {
			strays.Add(1)
		}
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(`{"id":2,"note":"remote"}`+"\n"))
	}))
	defer files.Close()
	t.Setenv("PRIVATE_URL", files.URL+"/private/items.jsonl")
	s := rig.New(t).Custom()
	s.Exec(jobs.SplitTables)
	server := serve(t, s, "--allow-dir", ".", "--allow-dir", files.URL+"/drop")
	launch := func(want int, location string) {
		server.call(want, "POST", "api/v1/executions", fmt.Sprintf(`{"job": "split", "params": {"file": %q}}`, location))
	}
	for _, location := range []string{files.URL + "/private/items.jsonl", files.URL + "/drop/../private/items.jsonl", "env:PRIVATE_URL"} {
		launch(http.StatusForbidden, location)
	}
	launch(http.StatusAccepted, files.URL+"/drop/items.jsonl")
	s.Await(`SELECT EXISTS (SELECT FROM totals WHERE evens = 1)`)
	if n := strays.Load(); n > 0 {
		t.Errorf("%d requests went outside the prefix", n)
	}
}
