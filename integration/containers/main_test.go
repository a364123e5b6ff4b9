// Package containers tests Windrow in Docker, on the images of make local-images.
// It is a module of its own, so that Windrow does not depend on testcontainers.
// Run it with make test-containers.
package containers

import (
	"cmp"
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

const (
	postgresImage = "windrow-local-postgres"
	natsImage     = "windrow-local-nats"
	windrowImage  = "windrow-local"
)

// project marks all that the tests create in the engine, for run.sh to sweep up.
var project = cmp.Or(os.Getenv("WINDROW_TEST_PROJECT"), "windrowtest"+strings.ToLower(rand.Text()))

func TestMain(m *testing.M) {
	rig.Root = "../.."
	if err := os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true"); err != nil {
		panic(err)
	}
	m.Run()
}

// output runs a command that must succeed, and returns its stdout.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

func docker(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, exec.Command("docker", args...))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
