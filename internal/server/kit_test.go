package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/repo"
	"github.com/windrow-batch/windrow/pkg/step"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const testToken = "the-right-token"

type item struct {
	ID int `json:"id"`
}

type readParams struct {
	File  file.Input   `json:"file"`
	Files []file.Input `json:"files"`
	Extra file.Input   `json:"extra" param:"tuning"`
}

// readJob reads its files, and writes nothing.
var readJob = job.New("read", partition.Each(
	func(ctx context.Context, env *step.Env, p readParams) ([]file.Range, error) {
		if p.File.Location != "" {
			p.Files = append(p.Files, p.File)
		}
		return file.Split(ctx, env, p.Files...)
	},
	step.Chunk("items", func(r file.Range) step.Pipeline {
		return step.Pipe(file.JSONLines[item](r), step.Same, step.WriterFunc(func(context.Context, pgx.Tx, []item) error { return nil }))
	})))

type writeParams struct {
	Out  string `json:"out" param:"tuning"`
	Fail bool   `json:"fail" param:"tuning"`
}

// writeJob publishes one record at the path that it is given.
var writeJob = job.New("write", file.Publish(
	func(_ context.Context, _ *step.Env, p writeParams) (file.Output, error) {
		return file.Output{Path: p.Out}, nil
	},
	step.Chunk("one", func(p writeParams) step.Pipeline {
		once := step.ReaderFunc(func(_ context.Context, done bool) (item, bool, error) {
			if p.Fail {
				return item{}, done, errors.New("asked to fail")
			}
			if done {
				return item{}, true, step.ErrEnd
			}
			return item{1}, true, nil
		})
		return step.Pipe(once, step.Same, file.Rolling(file.AppendJSONLine[item]))
	})))

type taskParams struct {
	N    int64  `json:"n"`
	Then string `json:"then" param:"tuning" default:"end" oneof:"end,wait,fail"`
}

var taskJob = job.New("task", step.Task("act", func(ctx context.Context, _ *step.Env, p taskParams) error {
	switch p.Then {
	case "wait":
		<-ctx.Done()
		return ctx.Err()
	case "fail":
		return errors.New("cannot reach postgres://app:hunter2@db/shop with password=hunter2")
	}
	return nil
})).Validate(func(ctx context.Context, _ *step.Env, p taskParams) error {
	if p.N == slowToCheck {
		checking <- struct{}{}
		<-ctx.Done()
	}
	return ctx.Err()
})

// slowToCheck is the n of a task whose launch lasts as long as its request. Each says so on checking.
const slowToCheck = -1

var checking = make(chan struct{})

// site is a server on a database of its own. It allows the folder inside, and not outside.
type site struct {
	t               *testing.T
	engine          *engine.Engine
	url             string
	client          *http.Client // not the default one, whose connections any other test's server closes
	inside, outside string
}

func newSite(t *testing.T) *site {
	t.Helper()
	database, err := pgxpool.ParseConfig(pgtest.URL(t))
	must(t, err)
	jobs, err := engine.Index(readJob.Compile(), writeJob.Compile(), taskJob.Compile())
	must(t, err)
	e, err := engine.Connect(t.Context(), engine.Config{Database: database, Jobs: jobs, Slots: 2, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(e.Close)
	var serving sync.WaitGroup
	serving.Go(func() { _ = e.Serve(t.Context()) }) // a failure shows below
	t.Cleanup(serving.Wait)

	root := t.TempDir()
	// One name begins with the other, so that a comparison of prefixes would confuse them.
	s := &site{t: t, engine: e, inside: filepath.Join(root, "data"), outside: filepath.Join(root, "data-private")}
	must(t, errors.Join(os.Mkdir(s.inside, 0o755), os.Mkdir(s.outside, 0o755)))
	allowed, err := Allow([]string{s.inside})
	must(t, err)
	ok := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(New(Config{Manager: e.Manager, Token: testToken, Allowed: allowed, Health: ok, Metrics: ok}))
	t.Cleanup(server.Close)
	s.url, s.client = server.URL, server.Client()
	s.eventually("the manager is listed", func() bool { return strings.Contains(s.get("/workers").body, `"role":"manager"`) })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *site) eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) write(folder, name, content string) string {
	s.t.Helper()
	path := filepath.Join(folder, name)
	must(s.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

type answer struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	body    string
}

// send makes a request with the token, and then the given pairs of headers. Every
// answer of the API is held against its OpenAPI description.
func (s *site) send(method, path, body string, headers ...string) answer {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	must(s.t, err)
	headers = append([]string{"Authorization", "Bearer " + testToken, "Content-Type", "application/json"}, headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	must(s.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	must(s.t, err)
	a := answer{s.t, method + " " + path + " " + body[:min(len(body), 300)], response.StatusCode, response.Header, string(content)}
	checkDescribed(request, a)
	return a
}

func (s *site) get(path string) answer {
	s.t.Helper()
	return s.send(http.MethodGet, apiRoot+path, "")
}

func (s *site) post(path, body string) answer {
	s.t.Helper()
	return s.send(http.MethodPost, apiRoot+path, body)
}

// is expects a status, and each of the texts in the body.
func (a answer) is(status int, texts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%s: got %d %.500s, want %d", a.request, a.status, a.body, status)
	}
	for _, text := range texts {
		if !strings.Contains(a.body, text) {
			a.t.Errorf("%s: %.2000s lacks %s", a.request, a.body, text)
		}
	}
	return a
}

func (a answer) lacks(text string) {
	a.t.Helper()
	if strings.Contains(a.body, text) {
		a.t.Errorf("%s: %.2000s has %s", a.request, a.body, text)
	}
}

func decoded[T any](a answer) (value T) {
	a.t.Helper()
	must(a.t, json.Unmarshal([]byte(a.body), &value))
	return value
}

// reaches waits until the run that was accepted has a status, and returns its path.
func (s *site) reaches(accepted answer, status repo.Status) string {
	s.t.Helper()
	path := strings.TrimPrefix(accepted.is(http.StatusAccepted).header.Get("Location"), apiRoot)
	s.eventually(path+" is "+string(status), func() bool {
		report := decoded[repo.Report](s.get(path).is(http.StatusOK))
		if !report.Live() && report.Status != status {
			s.t.Fatalf("%s is %s, not %s: %s", path, report.Status, status, report.Error)
		}
		return report.Status == status
	})
	return path
}
