// Package examples_test keeps the guides true to the examples.
package examples_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// A quotation is a block of code after a comment that names its file.
var quotation = regexp.MustCompile("(?s)<!-- (examples/\\S+) -->\n```\\w+\n(.*?)```")

func TestGuidesQuoteTheExamples(t *testing.T) {
	t.Parallel()
	guides, err := fs.Glob(os.DirFS(".."), "docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	quoted := 0
	for _, page := range append(guides, "README.md", "examples/README.md") {
		text := read(t, page)
		if strings.Contains(quotation.ReplaceAllString(text, ""), "```go") {
			t.Errorf("%s must quote all its Go from examples/", page)
		}
		for _, q := range quotation.FindAllStringSubmatch(text, -1) {
			if quoted++; !strings.Contains(read(t, q[1]), q[2]) {
				t.Errorf("%s quotes this, which is not in %s:\n%s", page, q[1], q[2])
			}
		}
	}
	if quoted == 0 {
		t.Error("no quotation was found")
	}
}
