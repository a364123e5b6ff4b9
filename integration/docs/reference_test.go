package docs

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func submatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// complete returns what the manager offers for the last word.
func complete(s rig.Site, words ...string) []string {
	return submatches(`(?m)^([^:\s]\S*)`, s.Manager(append([]string{"__complete"}, words...)...).Exits(0).Stdout())
}

func TestTheManualAndTheProgramHaveTheSameVerbsAndFlags(t *testing.T) {
	t.Parallel()
	s, manual := rig.Bare(t), ""
	for _, p := range pages(t) {
		if p.name != "docs/performance.md" { // which has the flags of other programs
			manual += p.text
		}
	}
	verbs, flags := complete(s, ""), []string{"--version"}
	for _, verb := range verbs {
		if verb != "help" && !slices.Contains(submatches("(?m)(?:^\\| |, )`([a-z]+)", manual), verb) {
			t.Errorf("no table of the manual has the verb %s", verb)
		}
		flags = append(flags, complete(s, verb, "--")...)
	}
	if !slices.Contains(flags, "--max-rejects") {
		t.Fatalf("the completions are not understood: %q, %q", verbs, flags)
	}
	slices.Sort(flags)
	mentioned := submatches(`(--[a-z-]+)`, manual)
	for _, flag := range slices.Compact(flags) {
		if !slices.Contains(mentioned, flag) {
			t.Errorf("the manual does not mention %s", flag)
		}
	}
	for _, flag := range submatches("`(--[a-z-]+)", manual) {
		if !slices.Contains(flags, flag) {
			t.Errorf("the manual has %s, and no verb does", flag)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	notInAnchors := regexp.MustCompile(`[^\w -]`)
	for _, p := range pages(t) {
		for _, link := range submatches(`\]\(([^):]+)\)`, fenced.ReplaceAllString(p.text, "")) {
			file, anchor, _ := strings.Cut(link, "#")
			target := filepath.Join(rig.Root, path.Dir(p.name), file)
			if file == "" {
				target = filepath.Join(rig.Root, p.name)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", p.name, link, err)
			} else if anchor != "" {
				text, err := os.ReadFile(target)
				rig.Must(t, err)
				if !slices.ContainsFunc(submatches(`(?m)^#+ (.+)`, string(text)), func(heading string) bool {
					return strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading), ""), " ", "-") == anchor
				}) {
					t.Errorf("%s links to %s, which has no such heading", p.name, link)
				}
			}
		}
	}
}
