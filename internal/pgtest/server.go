package pgtest

import (
	"context"
	"log/slog"
	"testing"

	"github.com/windrow-batch/windrow/internal/embedded"
)

// A Server is a Postgres of one test's own, with fsync on, for tests that stop or crash their database.
type Server struct {
	// URL connects as the superuser, and stays the same across restarts.
	URL string

	cluster *embedded.Cluster
}

// NewServer starts a server, which is stopped and removed when the test ends.
func NewServer(t testing.TB) *Server {
	t.Helper()
	cluster, err := embedded.NewCluster(t.Context(), t.TempDir(), slog.Default())
	check(t, err)
	s := &Server{cluster: cluster}
	t.Cleanup(func() { s.Crash(t) })
	s.URL, err = cluster.Start(t.Context())
	check(t, err)
	return s
}

// Start starts a server that was stopped or crashed, and waits until it accepts connections.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	_, err := s.cluster.Start(context.Background()) // t.Context is already cancelled in a cleanup
	check(t, err)
}

// Stop shuts the server down cleanly, ending its sessions.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	check(t, s.cluster.Stop())
}

// Crash stops the server at once. Asynchronous commits may be lost, and the next Start recovers.
func (s *Server) Crash(t testing.TB) {
	t.Helper()
	check(t, s.cluster.Crash())
}
