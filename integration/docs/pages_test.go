// Package docs runs the commands and the job files in the manual, and checks what it says of
// flags and links. Its Go is quoted from examples/, whose tests see to that.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type page struct{ name, text string }

func pages(t *testing.T) (all []page) {
	t.Helper()
	names, err := fs.Glob(os.DirFS(rig.Root), "docs/*.md")
	rig.Must(t, err)
	for _, name := range append(names, "README.md", "examples/README.md") {
		text, err := os.ReadFile(filepath.Join(rig.Root, name))
		rig.Must(t, err)
		all = append(all, page{name, string(text)})
	}
	return all
}

type block struct{ language, text string }

var fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

func (p page) blocks() (all []block) {
	for _, match := range fenced.FindAllStringSubmatch(p.text, -1) {
		all = append(all, block{match[1], match[2]})
	}
	return all
}

// A command must exit with 0, unless its comment says "exits with N".
type command struct {
	line   string // without its comment
	exit   int
	output string // in a console block
}

var (
	continuation = regexp.MustCompile(` *\\\n *`)
	comment      = regexp.MustCompile(`(^| +)# .*`)
	exitsWith    = regexp.MustCompile(`# .*exits with (\d)`)
)

// commands reads an sh block, which is all commands, or a console block, in which they follow a "$ ".
func (b block) commands() (all []command) {
	if b.language != "sh" && b.language != "console" {
		return nil
	}
	for line := range strings.Lines(continuation.ReplaceAllString(b.text, " ")) {
		line, prompted := strings.CutPrefix(line, "$ ")
		if b.language == "console" && !prompted {
			all[len(all)-1].output += line
			continue
		}
		c := command{line: strings.TrimSpace(comment.ReplaceAllString(line, ""))}
		if match := exitsWith.FindStringSubmatch(line); match != nil {
			c.exit, _ = strconv.Atoi(match[1]) // it is a digit
		}
		if c.line != "" {
			all = append(all, c)
		}
	}
	return all
}
