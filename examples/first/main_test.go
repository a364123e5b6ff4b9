package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/embedded"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestMain(m *testing.M) { windrowtest.Main(m) }

const module = "github.com/windrow-batch/windrow"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, dir string, env []string, words ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(append(os.Environ(), "GOPROXY=off", "GOWORK=off", "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL="+os.DevNull), env...)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", words, err, out, &stderr)
	}
	return out
}

// fetch has the go command get Windrow from a local git repository of the present
// sources. It goes to a module cache of the test's own, so the real one stays clean.
func fetch(t *testing.T) (version, dir string) {
	t.Helper()
	repository := t.TempDir()
	root, err := filepath.Abs("../..")
	must(t, err)
	git := []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=" + root, "GIT_INDEX_FILE=" + filepath.Join(repository, "index")}
	run(t, repository, git[:1], "git", "init", "--bare", "--initial-branch=main")
	run(t, root, git, "git", "add", ".")
	run(t, root, git, "git", "-c", "user.name=test", "-c", "user.email=test@example.test", "commit", "--message=Sources")

	var fetched struct{ Version, Dir string }
	must(t, json.Unmarshal(run(t, t.TempDir(), []string{
		"GOPRIVATE=" + module, "GONOPROXY=" + module, "GONOSUMDB=" + module, "GOMODCACHE=" + t.TempDir(), "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, "go", "mod", "download", "-modcacherw", "-json", module+"@main"), &fetched))
	return fetched.Version, fetched.Dir
}

// buildOutside builds main.go as a module of its own, and returns the program's path.
func buildOutside(t *testing.T) string {
	t.Helper()
	version, windrow := fetch(t)
	dir := t.TempDir()
	// Windrow's own requirements are the ones that the module cache is sure to hold.
	for _, path := range []string{"main.go", filepath.Join(windrow, "go.mod"), filepath.Join(windrow, "go.sum")} {
		content, err := os.ReadFile(path)
		must(t, err)
		if lines := bytes.Count(content, []byte("\n")); path == "main.go" && lines >= 40 {
			t.Errorf("the job takes %d lines, want under 40", lines)
		}
		must(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), content, 0o644))
	}
	run(t, dir, nil, "go", "mod", "edit", "-module=example.test/orders", "-require="+module+"@"+version, "-replace="+module+"="+windrow)
	run(t, dir, nil, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", "orders")
	return filepath.Join(dir, "orders")
}

// start runs the program until it ends, or the test does.
func start(t *testing.T, db *pgxpool.Pool, natsURL, program string, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stderr = []string{"DATABASE_URL=" + db.Config().ConnString(), "NATS_URL=" + natsURL}, t.Output()
	must(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // it has been waited for, or is killed
	})
	return cmd
}

func TestANewModuleRunsEmbeddedAndOnTwoWorkers(t *testing.T) {
	t.Parallel()
	program, input := buildOutside(t), filepath.Join(t.TempDir(), "orders.jsonl")
	var orders strings.Builder
	for id := 1; id <= 1000; id++ {
		fmt.Fprintf(&orders, `{"id": %d, "sku": "sku-%[1]d"}`+"\n", id)
	}
	must(t, os.WriteFile(input, []byte(orders.String()), 0o644))
	command := []string{"run", "orders", "file=" + input, "--partitions", "4"}
	const whole = "SELECT count(*) = 1000 AND count(DISTINCT id) FILTER (WHERE sku = 'sku-' || id) = 1000 FROM first_orders"

	db := windrowtest.Database(t)
	must(t, start(t, db, "", program, command...).Wait())
	if !windrowtest.Column[bool](t, db, whole)[0] {
		t.Error("the embedded run did not load each order once")
	}

	db = windrowtest.Database(t)
	nats, err := embedded.StartNATS()
	must(t, err)
	t.Cleanup(func() { must(t, nats.Close()) })
	windrowtest.Exec(t, db, "CREATE TABLE first_orders (id bigint, sku text)")
	gate, err := db.Acquire(t.Context())
	must(t, err)
	defer gate.Release()
	_, err = gate.Exec(t.Context(), "BEGIN; LOCK first_orders IN SHARE MODE") // so that neither worker can do it all
	must(t, err)
	for range 2 {
		start(t, db, nats.URL, program, "worker", "--slots", "1")
	}
	manager := start(t, db, nats.URL, program, command...)
	const bothWait = `SELECT count(*) = 2 FROM pg_locks
		WHERE NOT granted AND relation = 'first_orders'::regclass AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`
	for deadline := time.Now().Add(time.Minute); !windrowtest.Column[bool](t, db, bothWait)[0]; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the two workers did not both begin to write")
		}
	}
	_, err = gate.Exec(t.Context(), "COMMIT")
	must(t, err)
	must(t, manager.Wait())
	const workers = "SELECT count(DISTINCT worker) FROM windrow.windrow_partition"
	if n := windrowtest.Column[int](t, db, workers)[0]; n != 2 || !windrowtest.Column[bool](t, db, whole)[0] {
		t.Errorf("%d workers took part; want 2, and each order loaded once", n)
	}
}
