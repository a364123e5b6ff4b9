// Package server is the HTTP face of a resident manager: the JSON API, its OpenAPI
// description and the dashboard.
//
// Only the health paths and the embedded files, which hold no data, answer without
// the token. It travels in a header and never in a cookie, so a browser does not
// add it to the requests of other pages, nor send it to other ports of the host.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/windrow-batch/windrow/internal/manager"
)

// Config is what a server is made of.
type Config struct {
	// Manager must be serving, as the runs that are launched are left to it.
	Manager *manager.Manager
	Token   string
	Allowed Allowed
	// Health answers /healthz and /readyz, and Metrics answers /metrics.
	Health, Metrics http.Handler
}

// The limits on requests.
const (
	maxBodyBytes   = 1 << 20
	maxHeaderBytes = 16 << 10
	// The API shares its pool with the runs, so it looks with few connections at once.
	maxLooks = 2
	// A launch may wait a minute for a run that is in its way.
	requestTimeout = 90 * time.Second
)

const (
	apiRoot  = "/api/v1"
	stopPath = "/executions/{id}/stop"
)

type server struct {
	Config
	looks, acts, stops *semaphore.Weighted
}

// routes is the API, by path and method. The OpenAPI description lists the same.
func (s *server) routes() map[string]map[string]endpoint {
	const get, post = http.MethodGet, http.MethodPost
	return map[string]map[string]endpoint{
		"/overview":                         {get: s.overview},
		"/jobs":                             {get: s.jobs},
		"/workers":                          {get: s.workers},
		"/executions":                       {get: s.list, post: s.launch},
		"/executions/{id}":                  {get: s.onRun(s.status)},
		stopPath:                            {post: s.onRun(s.stop)},
		"/executions/{id}/restart":          {post: s.onRun(s.restart)},
		"/executions/{id}/abandon":          {post: s.onRun(s.abandon)},
		"/executions/{id}/activity":         {get: s.onRun(s.activity)},
		"/executions/{id}/map":              {get: s.onRun(s.partitionMap)},
		"/executions/{id}/partitions":       {get: s.onRun(s.partitions)},
		"/executions/{id}/rejects":          {get: s.onRun(s.rejects)},
		"/executions/{id}/rejects/{reject}": {get: s.onRun(s.rejectBytes)},
	}
}

// New returns the handler of every path.
func New(config Config) http.Handler {
	s := &server{config, semaphore.NewWeighted(maxLooks), semaphore.NewWeighted(maxLooks), semaphore.NewWeighted(maxLooks)}
	mux := http.NewServeMux()
	for path, methods := range s.routes() {
		mux.Handle(apiRoot+path, s.authorized(s.api(byMethod(methods))))
	}
	mux.Handle("/api/", s.authorized(s.api(func(_ http.ResponseWriter, r *http.Request) error {
		return refusal(http.StatusNotFound, "the API has no such path", "it is described at "+apiRoot+"/openapi.json")
	})))
	mux.Handle("GET /metrics", s.authorized(config.Metrics))
	mux.Handle("GET /healthz", config.Health)
	mux.Handle("GET /readyz", config.Health)
	addPages(mux)
	return withSafeHeaders(mux)
}

func byMethod(methods map[string]endpoint) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if handle, ok := methods[r.Method]; ok {
			if r.Method == http.MethodPost && r.URL.RawQuery != "" { // ?again=true must not be passed over
				return refusal(http.StatusBadRequest, "a POST takes no query parameters", "put them in the JSON body")
			}
			return handle(w, r)
		}
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		w.Header().Set("Allow", allowed)
		return refusal(http.StatusMethodNotAllowed, "this path takes only "+allowed, "")
	}
}

// Serve answers on listener until ctx ends, and then gives requests a moment to finish.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	server := &http.Server{
		Handler: New(config), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second,
		WriteTimeout: requestTimeout + 30*time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(config.Manager.Log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve HTTP: %w", err)
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := server.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
