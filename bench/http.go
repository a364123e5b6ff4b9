package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/windrow-batch/windrow/pkg/repo"
)

const (
	httpName     = "windrow-http"
	pollInterval = 20 * time.Millisecond
)

// overHTTP launches a Go job, as the API takes no others.
func overHTTP(s *server, opts options, goJob, path string) contender {
	return contender{
		name: httpName, way: "that Go job over HTTP",
		note: fmt.Sprintf("the same program as `serve`, from the POST until a GET, sent every %s, says that it is completed", pollInterval),
		run: func(ctx context.Context) (measurement, error) {
			serve, err := libraryProcess(ctx, s, "serve", "--listen", "127.0.0.1:0", "--allow-dir", opts.dir)
			if err != nil {
				return measurement{}, err
			}
			greeting, err := serve.startResident()
			if err != nil {
				return measurement{}, err
			}
			var server api
			server.url, server.token, _ = strings.Cut(strings.TrimPrefix(greeting, "dashboard: "), "#token=")
			m, err := timed(func() error { return server.complete(ctx, launch{goJob, map[string]string{"file": path}}) })
			most, stopErr := serve.stop()
			m.peaks = []peak{most}
			return m, errors.Join(err, stopErr)
		},
	}
}

type api struct{ url, token string }

type launch struct {
	Job    string            `json:"job"`
	Params map[string]string `json:"params"`
}

type execution struct {
	ID     int64       `json:"id"`
	Status repo.Status `json:"status"`
}

// complete launches a run, and waits for its end.
func (a api) complete(ctx context.Context, l launch) error {
	body, err := json.Marshal(l)
	if err != nil {
		return err
	}
	run, err := a.call(ctx, http.MethodPost, "", body)
	for err == nil && (run.Status == repo.Starting || run.Status == repo.Started) {
		time.Sleep(pollInterval)
		run, err = a.call(ctx, http.MethodGet, fmt.Sprint("/", run.ID), nil)
	}
	if err == nil && run.Status != repo.Completed {
		err = fmt.Errorf("the run is %s", run.Status)
	}
	return err
}

func (a api) call(ctx context.Context, method, path string, body []byte) (run execution, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, a.url+"api/v1/executions"+path, bytes.NewReader(body))
	if err != nil {
		return run, err
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return run, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return run, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return run, fmt.Errorf("%s: %s", response.Status, answer)
	}
	err = json.Unmarshal(answer, &run)
	return run, err
}
