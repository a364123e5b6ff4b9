package docs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestCompletionKnowsJobsParametersAndValues(t *testing.T) {
	t.Parallel()
	s := rig.Bare(t)
	furnish(t, s)
	for typed, want := range map[string]string{
		"run ":                              "arxiv arxiv-articles",
		"run ./":                            "yaml yml",
		"run arxiv keep=all ":               "file= schema=",
		"run arxiv keep=":                   "keep=doi keep=all",
		"run arxiv file=da":                 "file=daily/",
		"run arxiv file=daily/":             "file=daily/1.jsonl.gz",
		"run examples/jobfile/papers.yaml ": "file= out=",
		"load orders.csv --mode ":           "append replace upsert",
		"serve --launcher ":                 "nats process kubernetes",
	} {
		if got := complete(s, strings.Split(typed, " ")...); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q is completed with %q, want %s", typed, got, want)
		}
	}
	if _, err := os.Stat(filepath.Join(s.Dir, "home")); err == nil {
		t.Error("completing started the private Postgres")
	}
}

// completers print what each shell offers for "manager load --mod", with the archive in ~/.local.
var completers = map[string]string{
	// The function stands in for one of the package bash-completion.
	"bash": `_get_comp_words_by_ref() { words=(manager load --mod) cword=2 cur=--mod prev=load; }
		source ~/.local/share/bash-completion/completions/manager
		__start_manager; echo "${COMPREPLY[@]}"`,
	"fish": `complete --do-complete "manager load --mod"`,
	// Outside the line editor, candidates cannot be added, so they are printed.
	"zsh": `fpath+=(~/.local/share/zsh/site-functions); autoload compinit; compinit -u -D
		_describe() { print -l -- $completions }
		words=(manager load --mod) CURRENT=3; $_comps[manager]`,
}

func TestAnInstalledArchive(t *testing.T) {
	t.Parallel()
	s := rig.Bare(t)
	makeDist(t, s)
	listing := s.Shell(`mkdir -m 700 .local .local/share && tar -xzf dist/*.tar.gz --strip-components=1 -C .local &&
		ls dist && cat .local/share/doc/windrow/VERSION && ls -ld .local/share | cut -c 1-10`).Exits(0).Stdout()
	if want := "SHA256SUMS\nwindrow-v1.2.3-linux-amd64.tar.gz\nv1.2.3\ndrwx------\n"; listing != want {
		t.Errorf("got %q; want only the new archive, its version, and the prefix's mode unchanged: %q", listing, want)
	}
	for shell, script := range completers {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(shell + " is not installed")
			}
			s.Write("complete."+shell, []byte(script))
			p := s.Shell(fmt.Sprintf("unset ${!XDG_@} ZDOTDIR; HOME=$PWD PATH=$PWD/.local/bin:$PATH %[1]s complete.%[1]s", shell))
			if p.Wait(); !strings.HasPrefix(p.Stdout(), "--mode") {
				t.Errorf("it offers %q, not --mode: %s", p.Stdout(), p.Stderr())
			}
		})
	}
}
