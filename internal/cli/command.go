package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/messaging"
)

// command returns a command line that a person can paste, which connects as this one did.
func command(words ...string) string {
	for i, word := range os.Args {
		name, _, joined := strings.Cut(word, "=")
		if !slices.Contains([]string{"--database-url", "--nats-url", "--state-schema"}, name) {
			continue
		}
		if words = append(words, word); !joined && i+1 < len(os.Args) {
			words = append(words, os.Args[i+1])
		}
	}
	return commandLine(words)
}

// programName is the short name if that finds this program. It then also follows "docker compose run --rm".
func programName() string {
	if found, err := exec.LookPath(filepath.Base(os.Args[0])); err == nil && found == os.Args[0] {
		return filepath.Base(found)
	}
	return os.Args[0]
}

// commandLine quotes this program's name and words, with passwords masked.
func commandLine(words []string) string {
	line := shellWord(programName())
	for i, word := range words {
		word = flow.Redact(word)
		address, joined := strings.CutPrefix(word, "--nats-url=")
		if (joined || i > 0 && words[i-1] == "--nats-url") && messaging.Redact(address) != address {
			word = strings.TrimSuffix(word, address) + "nats://xxxxx@" + messaging.Redact(address)
		}
		// Any variable may be a secret.
		if variable, joined := strings.CutPrefix(word, "--worker-env="); joined || i > 0 && words[i-1] == "--worker-env" {
			if _, value, given := strings.Cut(variable, "="); given {
				word = strings.TrimSuffix(word, value) + "xxxxx"
			}
		}
		line += " " + shellWord(word)
	}
	return line
}

func listHint() string { return command("list") + " shows the ids" }

// needsID checks for the id of a run, and more if there may be.
func needsID(more bool) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return flow.Hint(needs("the id of a run", more)(cmd, args), listHint())
	}
}

func parseID(word string) (int64, error) {
	id, err := strconv.ParseInt(word, 10, 64)
	if err != nil {
		return 0, flow.Refuse(flow.Hint(fmt.Errorf("%q is not the id of a run", word), listHint()))
	}
	return id, nil
}
