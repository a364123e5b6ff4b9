package integration

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

const (
	module = "github.com/windrow-batch/windrow"
	public = "pkg/job pkg/step pkg/partition pkg/file pkg/pg"
)

// mayImport holds the directions: what each package may import of the module. The root is ".".
var mayImport = map[string]string{
	"cmd/manager":      ". internal/arxiv",
	"cmd/worker":       ". internal/arxiv",
	".":                "internal/cli internal/engine internal/manager internal/worker internal/embedded internal/source internal/flow pkg/repo " + public,
	"internal/cli":     "internal/engine internal/server internal/tuning internal/manager internal/worker internal/launcher internal/launcher/kubernetes internal/monitor internal/load internal/export internal/embedded internal/jobfile internal/source internal/flow pkg/repo pkg/messaging " + public,
	"internal/engine":  "internal/pooler internal/manager internal/worker internal/launcher internal/embedded internal/source internal/flow pkg/repo pkg/messaging",
	"internal/server":  "internal/manager internal/tuning internal/flow pkg/repo pkg/partition",
	"internal/tuning":  "internal/flow pkg/partition",
	"internal/manager": "pkg/repo pkg/messaging internal/flow internal/source",
	"internal/worker":  "pkg/repo pkg/messaging internal/flow",
	"internal/arxiv":   public,
	"internal/jobfile": "internal/sqlscript internal/load internal/export internal/flow " + public,
	"internal/load":    "internal/bytemap internal/pgfamily internal/pglock internal/flow " + public,
	"internal/export":  "internal/flow " + public,
	"internal/monitor": "internal/engine internal/worker internal/flow pkg/repo",
	"internal/pglock":  "internal/flow",
	"internal/source":  "internal/flow",
	"pkg/repo":         "internal/flow internal/pooler",
	"pkg/messaging":    "internal/flow",
	"pkg/pg":           "internal/sqlscript internal/pooler pkg/job pkg/partition pkg/step internal/flow internal/pgfamily internal/pglock internal/bytemap",
	"pkg/file":         "pkg/job pkg/partition pkg/step internal/flow internal/bytemap",
	"pkg/job":          "pkg/step internal/flow",
	"pkg/partition":    "pkg/step internal/flow",
	"pkg/step":         "internal/flow",

	"internal/launcher":            "internal/flow pkg/repo pkg/messaging",
	"internal/launcher/kubernetes": "internal/launcher internal/flow",

	"internal/flow": "", "internal/bytemap": "", "internal/embedded": "", "internal/pgfamily": "", "internal/pooler": "", "internal/sqlscript": "",
}

// listPackages returns a field of each package, with the module's own named by their folders.
func listPackages(t *testing.T, field string) map[string][]string {
	t.Helper()
	rig.DependOnSources(t)
	cmd := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...")
	cmd.Dir = rig.Root
	out, err := cmd.Output()
	rig.Must(t, err)
	packages := map[string][]string{}
	for line := range strings.Lines(strings.NewReplacer(module+"/", "", module, ".").Replace(string(out))) {
		names := strings.Fields(line)
		packages[names[0]] = names[1:]
	}
	return packages
}

func TestImportDirections(t *testing.T) {
	t.Parallel()
	imports := listPackages(t, "Imports")
	if !slices.Contains(imports["pkg/step"], "internal/flow") {
		t.Fatalf("the listing is not understood: %v", imports)
	}
	for name, imported := range imports {
		allowed, ruled := mayImport[name]
		for _, other := range imported {
			if _, ours := imports[other]; ours && ruled && !slices.Contains(strings.Fields(allowed), other) {
				t.Errorf("%s must not import %s", name, other)
			}
			if strings.HasPrefix(other, "github.com/nats-io/nats.go") && name != "pkg/messaging" && name != "integration/rig" {
				t.Errorf("%s has NATS client code, which belongs in pkg/messaging", name)
			}
		}
	}
}

func TestPublicPackagesStayLight(t *testing.T) {
	t.Parallel()
	heavy := regexp.MustCompile(`nats-io|k8s\.io|aws|minio/minio|/s3\b|^pkg/(repo|messaging)$|^internal/(manager|worker|engine|embedded|source)$`)
	dependencies := listPackages(t, "Deps")
	if !slices.ContainsFunc(dependencies["cmd/worker"], heavy.MatchString) {
		t.Fatal("the pattern finds nothing even in the worker")
	}
	for name := range strings.FieldsSeq(public + " internal/arxiv") {
		if len(dependencies[name]) == 0 {
			t.Errorf("%s is not listed", name)
		}
		for _, dependency := range dependencies[name] {
			if heavy.MatchString(dependency) {
				t.Errorf("%s pulls in %s", name, dependency)
			}
		}
	}
}
