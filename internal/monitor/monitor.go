// Package monitor shows a resident process to Prometheus and to health checks.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/worker"
)

const patience = 3 * time.Second

// Monitor watches one Engine.
type Monitor struct{ engine *engine.Engine }

// New returns the Monitor of e.
func New(e *engine.Engine) *Monitor { return &Monitor{e} }

// Health serves /healthz, which says that the process lives, and /readyz, which says
// that it can reach the database and NATS. Neither tells anything else.
func (m *Monitor) Health() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		if err := m.engine.Ready(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	return mux
}

// Metrics serves a manager's metrics: the process's own, and the state of every job.
func (m *Monitor) Metrics() http.Handler { return metrics(jobCollector{m.engine.Store}) }

func metrics(more ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(append(worker.Metrics(), more...)...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// ServeWorker serves a worker's metrics and health until stop is called.
func (m *Monitor) ServeWorker(ctx context.Context, address string) (bound string, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return "", nil, flow.Hint(err, "give --listen another address")
	}
	mux := http.NewServeMux()
	mux.Handle("/", m.Health())
	mux.Handle("GET /metrics", metrics())
	server := &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: 10 * patience, IdleTimeout: time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			m.engine.Log.ErrorContext(ctx, "cannot serve metrics any more", "error", err)
		}
	}()
	return listener.Addr().String(), func() { _ = server.Close() }, nil // the process is ending
}

// Check asks the process that listens at address whether it is ready. It is for
// images that have no other program to ask with.
func Check(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{}).RoundTrip(request) // past any proxy
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // the status says enough without it
		return fmt.Errorf("not ready: %s: %s", response.Status, strings.TrimSpace(string(why)))
	}
	return nil
}
