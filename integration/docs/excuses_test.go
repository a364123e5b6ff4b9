package docs

import (
	"slices"
	"testing"
)

const (
	byCI         = ".ci/run runs it"
	byContainers = "it needs Docker; integration/containers runs the like"
	needsCluster = "it needs a Kubernetes cluster; integration/kubernetes has a stand-in"
	byFirst      = "it may download; the test of examples/first builds a module outside this one"
)

// excused has the commands that are not run here, each with the reason. Of these, a manager's flags and
// a make's target are still checked.
var excused = map[string]string{
	"make demo": byCI,
	"make test": byCI,

	"make up":           byContainers,
	"make up WORKERS=3": byContainers,
	"make down":         byContainers,
	"make local-images": byContainers,
	"cp ~/arxiv-metadata-oai-snapshot.json data/":                                                byContainers,
	"docker compose run --rm manager run arxiv file=/data/arxiv-metadata-oai-snapshot.json":      byContainers,
	"docker compose run --rm manager export --table arxiv_article_entry --out /out/articles.csv": byContainers,
	"apt-get install postgresql wget":                                                            "it changes the machine; .ci/run installs the same",

	"kubectl create secret generic windrow --from-env-file=windrow.env": needsCluster,
	"cd deploy/kubernetes": needsCluster,
	"kubectl create configmap windrow-worker-pod --from-file=worker-pod.yaml": needsCluster,
	"kubectl apply -f rbac.yaml -f manager-job.yaml":                          needsCluster,
	"kubectl logs -f job/windrow-arxiv":                                       needsCluster,
	"kubectl apply -f deploy/kubernetes/resident-workers.yaml":                needsCluster,
	"kubectl scale deployment windrow-worker --replicas 10":                   needsCluster,
	"manager run arxiv file=/data/snapshot.json --launcher kubernetes --max-workers 8 " +
		"--kube-image registry.example.com/windrow:latest --kube-pod-template deploy/kubernetes/worker-pod.yaml": needsCluster,

	"go mod init example.com/orders":                                   byFirst,
	"go mod edit -replace github.com/windrow-batch/windrow=../windrow": byFirst,
	"go mod tidy": byFirst,

	"export DATABASE_URL='postgres://me@db.example.org/data?sslmode=verify-full&sslrootcert=ca.pem&sslcert=me.pem&sslkey=me.key'": "it needs a server with certificates, which integration/remote has",

	"go test -tags browser ./integration/dashboard -run '^$' -bench Pages -benchtime 10x": "it is a benchmark",
}

type blockKind struct{ page, language string }

// excusedBlocks has the blocks that are neither commands, job files nor Go.
var excusedBlocks = map[blockKind]string{
	{"docs/architecture.md", ""}:     "it is a diagram",
	{"docs/arxiv.md", "sql"}:         "it is a sketch of tables, not a statement",
	{"docs/monitoring.md", "promql"}: "it needs Prometheus",
}

func TestNoExcuseIsLeftOver(t *testing.T) {
	t.Parallel()
	var lines []string
	var kinds []blockKind
	for _, p := range pages(t) {
		for _, b := range p.blocks() {
			kinds = append(kinds, blockKind{p.name, b.language})
			for _, c := range b.commands() {
				lines = append(lines, c.line)
			}
		}
	}
	for line := range excused {
		if !slices.Contains(lines, line) {
			t.Errorf("no page has the command %s", line)
		}
	}
	for kind := range excusedBlocks {
		if !slices.Contains(kinds, kind) {
			t.Errorf("%s has no block of %q", kind.page, kind.language)
		}
	}
}
