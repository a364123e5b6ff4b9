package integration

import "testing"

// The container tests are a module of their own, which go test ./... passes over in silence.
func TestContainers(t *testing.T) {
	t.Skip("the tests in integration/containers need a Docker engine: run make test-containers")
}
