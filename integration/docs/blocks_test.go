package docs

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

// A setting is what a page takes for granted, and what following it must leave.
type setting struct {
	newcomer bool   // an ordinary user, who has yet to install it
	private  bool   // no database is configured
	before   string // a command
	after    string // a query that must give true
}

var settings = map[string]setting{
	"README.md":            {newcomer: true, private: true, after: `SELECT count(*) = 4 AND sum(total) = 131.75 FROM orders`},
	"docs/install.md":      {newcomer: true, private: true, after: `SELECT count(*) = 2 FROM paper`},
	"docs/arxiv.md":        {after: `SELECT count(*) = 40 FROM everything.arxiv_article_entry`},
	"docs/embedded.md":     {private: true},
	"docs/export.md":       {before: "manager load orders.csv --table orders"},
	"docs/load.md":         {after: `SELECT count(*) = 6 AND sum(total) = 148.25 FROM orders`},
	"docs/writing-jobs.md": {after: `SELECT count(*) = 5 FROM first_orders`},
}

// jobFileParams has the parameters for the job files that need some.
var jobFileParams = map[string]string{"papers": "file=examples/jobfile/papers.jsonl"}

var jobName = regexp.MustCompile(`(?m)^job: (\S+)`)

// TestEveryBlockIsRunOrExcused follows each page from top to bottom, in a home of its own.
func TestEveryBlockIsRunOrExcused(t *testing.T) {
	t.Parallel()
	for _, p := range pages(t) {
		var commands []command
		for _, b := range p.blocks() {
			commands = append(commands, b.commands()...)
			switch b.language {
			case "sh", "console", "go":
			case "yaml":
				t.Run(p.name+"/job file", func(t *testing.T) { runJobFile(t, b.text) })
			default:
				if excusedBlocks[blockKind{p.name, b.language}] == "" {
					t.Errorf("%s has a block of %q: mark it sh, console, yaml or go, or excuse it in excuses_test.go:\n%s", p.name, b.language, b.text)
				}
			}
		}
		if commands != nil {
			t.Run(p.name, func(t *testing.T) { follow(t, settings[p.name], commands) })
		}
	}
}

func follow(t *testing.T, given setting, commands []command) {
	t.Parallel()
	r := newReader(t, given)
	if given.before != "" {
		r.run(command{line: given.before})
	}
	for _, c := range commands {
		if excused[c.line] == "" {
			r.run(c)
		} else {
			checkWording(t, c.line)
		}
	}
	if given.after != "" {
		r.run(command{line: fmt.Sprintf("manager sql '%s'", given.after), output: "?column?\nt\n"})
	}
	r.leave()
}

func runJobFile(t *testing.T, text string) {
	t.Parallel()
	name := jobName.FindStringSubmatch(text)
	if name == nil {
		t.Fatalf("this is not a whole job file:\n%s", text)
	}
	r := newReader(t, setting{})
	r.Write("job.yaml", []byte(text))
	r.run(command{line: "manager run job.yaml " + jobFileParams[name[1]], output: "run 1 of " + name[1] + ": COMPLETED..."})
}

// checkWording does what can be done for a command that is not run.
func checkWording(t *testing.T, line string) {
	t.Helper()
	words := strings.Fields(strings.TrimPrefix(line, "docker compose run --rm "))
	switch words[0] {
	case "manager":
		if help := rig.Bare(t).Manager(append(words[1:], "--help")...).Exits(0).Stdout(); !strings.Contains(help, "Usage:\n  manager "+words[1]) {
			t.Errorf("there is no verb %s", words[1])
		}
	case "make":
		rig.Bare(t).Shell(fmt.Sprintf("make --dry-run -C '%s' %s", rig.Root, words[1])).Exits(0)
	}
}
