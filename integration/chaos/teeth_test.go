package chaos

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

var teeth = flag.Bool("teeth", false, "check that the harness fails on programs that lack a safeguard")

// An edit replaces the one occurrence of a text in a source file.
type edit struct{ file, old, replacement string }

var mutants = map[string][]edit{
	"no fence": {
		{"pkg/repo/entry.go", "WHERE id = $1 AND token = $2 AND sequence = $3", "WHERE id = $1 AND $2::text IS NOT NULL AND $3::bigint IS NOT NULL"},
		{"pkg/repo/claim.go", "($3 <> 'COMPLETED' OR sequence = $6)", "$6::bigint IS NOT NULL"},
	},
	"rows and checkpoint in separate transactions": {
		{"pkg/repo/entry.go", "if err := e.storeRejects(ctx, p); err != nil {", `if _, err := e.tx.Exec(ctx, "COMMIT AND CHAIN"); err != nil {
			return false, flow.FromDB(err)
		}
		if err := e.storeRejects(ctx, p); err != nil {`},
	},
}

// TestTeeth runs the harness, as it is, on each mutant. Only a wrong result counts as catching
// one: a hang, a crash or a build error does not.
func TestTeeth(t *testing.T) {
	if !*teeth {
		t.Skip("takes minutes; ask for it with -args -teeth")
	}
	self, err := os.Executable()
	rig.Must(t, err)
	for name, edits := range mutants {
		t.Run(name, func(t *testing.T) {
			harness := exec.CommandContext(t.Context(), self, "-test.run=TestChaos",
				fmt.Sprint("-seed=", *seed), fmt.Sprint("-sites=", *sites), fmt.Sprint("-faults=", fullRun), "-workloads="+*only)
			harness.Env = append(os.Environ(), rig.OverlayVariable+"="+overlay(t, edits))
			out, err := harness.CombinedOutput()
			if err == nil || !strings.Contains(string(out), wrongResult) {
				t.Fatalf("the harness found no wrong result (%v):\n%s", err, out)
			}
			for line := range strings.Lines(string(out)) {
				if strings.Contains(line, wrongResult) || strings.Contains(line, "--- FAIL") {
					t.Logf("%.200s", strings.TrimSpace(line))
				}
			}
		})
	}
}

// overlay writes the edited sources to a new folder, and returns a file for go build -overlay.
func overlay(t *testing.T, edits []edit) string {
	t.Helper()
	folder, replace := t.TempDir(), map[string]string{}
	for i, e := range edits {
		path := filepath.Join(rig.Root, e.file)
		source, err := os.ReadFile(path)
		rig.Must(t, err)
		if n := strings.Count(string(source), e.old); n != 1 {
			t.Fatalf("%s has %q %d times, want once; bring the mutant up to date", e.file, e.old, n)
		}
		replace[path] = filepath.Join(folder, fmt.Sprint(i, ".go"))
		rig.Must(t, os.WriteFile(replace[path], []byte(strings.Replace(string(source), e.old, e.replacement, 1)), 0o644))
	}
	content, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	rig.Must(t, err)
	path := filepath.Join(folder, "overlay.json")
	rig.Must(t, os.WriteFile(path, content, 0o644))
	return path
}

func TestMutantsStillApply(t *testing.T) {
	for _, edits := range mutants {
		overlay(t, edits)
	}
}
