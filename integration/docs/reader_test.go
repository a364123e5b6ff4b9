package docs

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

// A reader types a page's commands, with servers of the test's own in place of those that the page makes up.
type reader struct {
	rig.Site
	t         *testing.T
	variables string // the lines that have set some
	residents []*rig.Process
	dashboard string // the address of serve
}

func newReader(t *testing.T, given setting) *reader {
	t.Helper()
	r := &reader{Site: rig.Bare(t), t: t}
	r.variables = "unset WINDROW_TOKEN ${!AWS_@} ${!XDG_@} ${!NATS_@}\nexport HOME=$PWD NO_PROXY='*'\n" + `EDITOR='sed -i.old s/4.5O/4.50/'` + "\n"
	furnish(t, r.Site)
	if !given.private {
		r.DatabaseURL = pgtest.URL(t)
	}
	if given.newcomer {
		r.Site = r.Unprivileged()
		r.variables += "unset WINDROW_HOME\n"
	} else {
		r.variables += fmt.Sprintf("PATH='%s':$PATH\n", rig.BinFolder())
	}
	return r
}

var (
	// harmless matches the commands that touch nothing but the reader's folder and servers.
	harmless   = regexp.MustCompile(`^(manager|worker|export|curl|mkdir -p ~|tar|\(cd dist|\$EDITOR|go run \./|\w+=\S+$)`)
	assignment = regexp.MustCompile(`^(export |\w+=\S+$)`)
	hostInURL  = regexp.MustCompile(`\b(?:https?|postgres|nats|tls)://(?:[^@/ ]*@)?([^:/ ]+)`)
	goRun      = regexp.MustCompile(`^go run (\S+)`)
	runID      = regexp.MustCompile(`^(manager \w+) 12\b`)
	dashboard  = regexp.MustCompile(`dashboard: http://(\S+)/#token=(\S+)`)
)

// readiness has what the commands that stay up say once they are ready.
var readiness = map[string]string{"manager db": "stays up", "manager serve": "dashboard: ", "worker": "worker ready"}

func (r *reader) run(c command) {
	r.t.Helper()
	if c.line == "make dist PLATFORMS=linux/amd64" {
		makeDist(r.t, r.Site)
		return
	}
	if !harmless.MatchString(c.line) {
		r.t.Fatalf("let the reader run this, or excuse it in excuses_test.go: %s", c.line)
	}
	if _, err := exec.LookPath("curl"); err != nil && strings.HasPrefix(c.line, "curl ") {
		r.t.Skip("curl is not installed")
	}
	line := r.localize(c.line)
	for _, match := range hostInURL.FindAllStringSubmatch(line, -1) {
		if match[1] != "127.0.0.1" {
			r.t.Fatalf("%s needs a stand-in, or an excuse: %s", match[1], c.line)
		}
	}
	if assignment.MatchString(line) {
		r.variables += line + "\n"
		return
	}
	for verb, ready := range readiness {
		if strings.HasPrefix(line+" ", verb+" ") {
			p := r.Shell(r.variables + "exec " + line).Await(ready)
			r.residents = append(r.residents, p)
			if link := dashboard.FindStringSubmatch(p.Stdout()); link != nil {
				r.dashboard, r.variables = link[1], r.variables+"WINDROW_TOKEN="+link[2]+"\n"
			}
			r.compare(p, strings.ReplaceAll(c.output, "127.0.0.1:8080", r.dashboard))
			return
		}
	}
	r.compare(r.Shell(r.variables+line).Exits(c.exit), c.output)
}

// localize puts the reader's own places, ids and sizes in a command.
func (r *reader) localize(line string) string {
	r.t.Helper()
	for _, standIn := range []struct {
		text string
		with func() string
	}{
		{"postgres://loader@db.example.com/shop", func() string { return "'" + pgtest.URL(r.t) + "'" }},
		{"nats://nats.example.com:4222", func() string { return rig.StartNATS(r.t).URL }},
		{"https://example.org", r.webServer},
		{"s3://bucket", r.bucket},
		{"env:SNAPSHOT_URL", func() string {
			r.variables += "export SNAPSHOT_URL='" + r.webServer() + "/snapshot.json?signature=1'\n"
			return "env:SNAPSHOT_URL"
		}},
		{"/data/incoming", func() string { return r.Dir }},
		{"manager serve", func() string { return "manager serve --listen 127.0.0.1:0" }},
		{"127.0.0.1:8080", func() string { return r.dashboard }},
		{"--size 1GB", func() string { return "--size 100KB" }},
	} {
		if strings.Contains(line, standIn.text) {
			line = strings.ReplaceAll(line, standIn.text, standIn.with())
		}
	}
	if match := goRun.FindStringSubmatch(line); match != nil {
		line = "'" + build(r.t, match[1]) + "'" + line[len(match[0]):]
	}
	if runID.MatchString(line) {
		newest := rig.Decode[struct{ Executions []rig.Report }](r.Manager("list", "--json").Exits(0)).Executions[0]
		line = runID.ReplaceAllString(line, fmt.Sprint("$1 ", newest.ID))
	}
	return line
}

// build returns a program that is kept between runs, so that it is not linked again.
func build(t *testing.T, folder string) string {
	t.Helper()
	program := filepath.Join(rig.Root, ".cache", t.Name(), filepath.Base(folder))
	cmd := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", program, folder)
	cmd.Dir, cmd.Stderr = rig.Root, os.Stderr
	rig.Must(t, cmd.Run())
	return program
}

// compare expects the output that a page shows, in which ... is any text. Of JSON, it expects the fields.
func (r *reader) compare(p *rig.Process, shown string) {
	r.t.Helper()
	var want any
	if json.Unmarshal([]byte(shown), &want) == nil {
		if !hasShape(rig.Decode[any](p), want) {
			r.t.Errorf("%s lacks a field of:\n%s", p, shown)
		}
		return
	}
	pattern := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(shown), `\.\.\.`, ".*"))
	rig.Eventually(r.t, func() error { // a command that stays up may have yet to print it
		running := p.Running()
		if slices.ContainsFunc([]string{p.Stdout(), p.Stderr()}, pattern.MatchString) {
			return nil
		}
		err := fmt.Errorf("%s did not print:\n%s", p, shown)
		if running {
			return err
		}
		r.t.Error(err)
		return nil
	})
}

// hasShape reports whether got has every field of want, with the same texts. Numbers may differ.
func hasShape(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			if !hasShape(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := got.([]any)
		return len(items) >= len(want) && slices.EqualFunc(items[:len(want)], want, hasShape)
	case float64:
		_, isNumber := got.(float64)
		return isNumber
	}
	return got == want
}

// leave presses Ctrl-C for what is still up.
func (r *reader) leave() {
	r.t.Helper()
	for _, p := range r.residents {
		p.Signal(syscall.SIGINT)
		p.Exits(0)
	}
}
