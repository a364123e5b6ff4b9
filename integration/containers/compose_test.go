package containers

import (
	"encoding/csv"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

// A checkout is a copy of the files that run the cluster, so that the real one keeps its .env and its data.
type checkout struct {
	rig.Site
	t       *testing.T
	program []string // of Compose
}

func newCheckout(t *testing.T) *checkout {
	t.Helper()
	c := &checkout{Site: rig.Bare(t), t: t, program: []string{"docker", "compose"}}
	if exec.Command("docker", "compose", "version").Run() != nil {
		c.program = []string{"docker-compose"}
	}
	cp := exec.Command("cp", "-R", "Makefile", "cluster.mk", "docker-compose.yml", "deploy", c.Dir)
	cp.Dir = rig.Root
	output(t, cp)
	c.Write(".env", []byte("COMPOSE_PROJECT_NAME="+project+"\nPOSTGRES_PORT=0\nWINDROW_PORT=0"))
	c.run("deploy/compose/cluster.sh", "use-local-images")
	return c
}

// ownSetting matches the variables by which a person's own cluster could be reached or changed.
var ownSetting = regexp.MustCompile(`^(COMPOSE_|POSTGRES_|NATS_|WINDROW_|WORKER|MAKE|MFLAGS)`)

func (c *checkout) run(command ...string) string {
	c.t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = c.Dir, slices.DeleteFunc(os.Environ(), ownSetting.MatchString)
	return output(c.t, cmd)
}

func (c *checkout) compose(args ...string) string {
	c.t.Helper()
	return c.run(slices.Concat(c.program, args)...)
}

func (c *checkout) manager(args ...string) string {
	c.t.Helper()
	return c.compose(append([]string{"run", "--rm", "-T", "manager"}, args...)...)
}

func (c *checkout) setting(name string) string {
	c.t.Helper()
	return c.run("sed", "-n", "s/^"+name+"=//p", ".env")
}

// up starts or resizes the cluster, and expects that many workers to be ready at once.
func (c *checkout) up(workers int) {
	c.t.Helper()
	said := c.run("make", "up", fmt.Sprint("WORKERS=", workers))
	for _, name := range []string{"POSTGRES_PASSWORD", "NATS_PASSWORD", "WINDROW_TOKEN"} {
		equal(c.t, name+" is short or shown", len(c.setting(name)) < 32 || strings.Contains(said, c.setting(name)), false)
	}
	c.DatabaseURL = databaseURL(c.setting("POSTGRES_PASSWORD"), c.compose("port", "postgres", "5432"), "batch")
	equal(c.t, "live workers", rig.Value[int](c.Site, `SELECT count(*) FROM windrow.windrow_worker WHERE slots > 0`), workers)
}

// list names the project's objects of one kind.
func (c *checkout) list(kind string, flags ...string) []string {
	c.t.Helper()
	return strings.Fields(docker(c.t, append([]string{kind, "ls", "--quiet", "--filter", "label=com.docker.compose.project=" + project}, flags...)...))
}

func TestCompose(t *testing.T) {
	t.Parallel()
	c := newCheckout(t)
	t.Cleanup(func() { c.compose("down", "--volumes") })

	c.up(3)
	c.checkConfined()
	want := rig.Arxiv{Content: rig.Snapshot(t, 7, 3000)}
	c.Write("data/snapshot.json", want.Content)
	checkArxiv(t, c.Site, want, c.manager("run", "arxiv", "file=/data/snapshot.json", "--json"))

	equal(t, "the API without the token", c.apiStatus(""), http.StatusUnauthorized)
	equal(t, "the API with the token", c.apiStatus(c.setting("WINDROW_TOKEN")), http.StatusOK)

	c.up(1)
	c.manager("export", "--table", "arxiv_article_entry", "--out", "/out/articles.csv")
	c.checkExport("out/articles*.csv")

	before := c.Digest("arxiv_article_entry")
	c.run("make", "down")
	equal(t, "containers and networks after make down", len(c.list("container", "--all"))+len(c.list("network")), 0)
	c.up(1)
	equal(t, "the table after make down and make up", c.Digest("arxiv_article_entry"), before)
}

// apiStatus asks serve for the first run, from the host.
func (c *checkout) apiStatus(token string) int {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, "http://"+c.compose("port", "serve", "8080")+"/api/v1/executions/1", nil)
	rig.Must(c.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	rig.Must(c.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// checkConfined expects secrets, ports and containers to be no more open than the manual says.
func (c *checkout) checkConfined() {
	c.t.Helper()
	env, err := os.Stat(filepath.Join(c.Dir, ".env"))
	rig.Must(c.t, err)
	equal(c.t, "the mode of .env", env.Mode(), 0o600)

	inspect := func(format string, containers []string) []string {
		return strings.Fields(docker(c.t, append([]string{"inspect", "--format", format}, containers...)...))
	}
	published := inspect(`{{range .NetworkSettings.Ports}}{{range .}}{{.HostIp}} {{end}}{{end}}`, c.list("container"))
	equal(c.t, "addresses of published ports", strings.Join(published, " "), "127.0.0.1 127.0.0.1")

	ours := c.list("container", "--filter", "ancestor="+windrowImage)
	facts := inspect(`root={{eq (index (split .Config.User ":") 0) "0" "root" ""}},read-only={{.HostConfig.ReadonlyRootfs}}`+
		`{{range .Mounts}}{{if eq .Destination "/data"}},writes-data={{.RW}}{{end}}{{end}}`, ours)
	equal(c.t, "the workers and serve", strings.Join(facts, " ")+" ", strings.Repeat("root=false,read-only=true,writes-data=false ", 4))
}

// checkExport expects the files to hold each article's title once.
func (c *checkout) checkExport(pattern string) {
	c.t.Helper()
	paths, err := filepath.Glob(filepath.Join(c.Dir, pattern))
	rig.Must(c.t, err)
	titles, count := map[string]string{}, 0
	for _, path := range paths {
		content, err := os.ReadFile(path)
		rig.Must(c.t, err)
		rows, err := csv.NewReader(strings.NewReader(string(content))).ReadAll()
		rig.Must(c.t, err)
		id, title := slices.Index(rows[0], "raw_id"), slices.Index(rows[0], "title")
		for _, row := range rows[1:] {
			titles[row[id]] = row[title]
			count++
		}
	}
	want := rig.Value[map[string]string](c.Site, `SELECT jsonb_object_agg(raw_id, title) FROM arxiv_article_entry`)
	equal(c.t, "exported rows", count, len(want))
	equal(c.t, "the exported titles are the table's", maps.Equal(titles, want), true)
}
