package jobfile

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/windrow-batch/windrow/internal/flow"
)

const maxFileBytes = 1 << 20

// IsFile tells the path of a job file from the name of a job, which has no dot or slash.
func IsFile(word string) bool { return strings.ContainsAny(word, "./") }

// Open returns the job of a file, with its parameters. words are name=value.
// If the file has mistakes, the error is a *Mistakes.
func Open(path string, words []string) (*flow.Job, flow.JSON, error) {
	f, err := readFile(path, words)
	if err = cmp.Or(err, f.missing); err != nil {
		return nil, nil, err
	}
	return f.start()
}

// Outline describes a job file to people.
type Outline struct {
	Job    string       `json:"job"`
	Params []flow.Param `json:"params"`
	Steps  []string     `json:"steps"`
}

// Check finds the mistakes that Open would, but lets required parameters be left out.
func Check(path string, words []string) (Outline, error) {
	f, err := readFile(path, words)
	outline := Outline{Job: f.Job, Params: f.declared}
	for s := range leaves(f.Steps) {
		outline.Steps = append(outline.Steps, s.Name)
	}
	return outline, err
}

// parsed is a job file that has been read.
type parsed struct {
	definition
	declared []flow.Param
	missing  error // a required parameter has no value
}

func readFile(path string, words []string) (f parsed, err error) {
	text, err := readText(path)
	if err != nil {
		return f, flow.Refuse(err)
	}
	r := &reader{
		mistakes: Mistakes{File: path}, values: map[string]string{}, unset: map[string]bool{},
		uses: map[string][]string{}, stepAt: map[string]int{},
	}
	root := r.parse(text)
	if root == nil {
		return f, r.mistakes.err()
	}
	fields := r.fields(root, "a job file", "job", "params", "repeatable", "steps")
	if root.Kind != yaml.MappingNode {
		return f, r.mistakes.err()
	}
	// Before the parameters exist, since the job's name may not depend on them.
	f.Job, f.Repeatable = r.name(root, fields, "job"), read[bool](r, fields["repeatable"], "repeatable")
	f.declared = r.declare(fields["params"])
	f.missing, err = r.assign(f.declared, words)
	if r.needs(root, fields, "steps") {
		f.Steps = r.steps(fields["steps"], "steps")
	}
	f.Values = r.identifying(f.declared)
	return f, cmp.Or(r.mistakes.err(), err)
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("read the job file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("read the job file: %w", err)
	case len(text) > maxFileBytes:
		return "", flow.Hint(fmt.Errorf("%s is over 1 MiB, which no job file may be", path), "for a file of data, use the load command")
	case !utf8.Valid(text) || bytes.ContainsRune(text, utf8.RuneError): // which is what bad bytes after a BOM become
		line := 1 + bytes.Count(text[:bytes.IndexRune(text, utf8.RuneError)], []byte("\n"))
		return "", flow.Hint(fmt.Errorf("%s:%d: the text is not UTF-8", path, line), "save the file as UTF-8")
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), nil
}

// needs reports whether a mapping has the key.
func (r *reader) needs(n *yaml.Node, fields map[string]*yaml.Node, key string) bool {
	if fields[key] == nil && n.Kind == yaml.MappingNode {
		r.mistake(n, "the key %s is missing here", key)
	}
	return fields[key] != nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,62}$`)

func (r *reader) name(n *yaml.Node, fields map[string]*yaml.Node, key string) string {
	if !r.needs(n, fields, key) || !r.is(yaml.ScalarNode, fields[key], key) {
		return ""
	}
	name := fields[key].Value
	if !validName.MatchString(name) {
		r.mistake(fields[key], "%q is not a name of 1 to 63 letters, digits, hyphens and underscores", name)
	}
	return name
}

// check notes an error of the present step, unless a value that is not known may have caused it.
func (r *reader) check(at *yaml.Node, err error) {
	if err == nil || r.open {
		return
	}
	text := err.Error()
	if hint := flow.HintOf(err); hint != "" {
		text += "; " + hint
	}
	// The options are worded as flags, and are keys here.
	text = flagName.ReplaceAllStringFunc(text, func(flag string) string { return strings.ReplaceAll(flag[2:], "-", "_") })
	for one := range strings.SplitSeq(text, "\n") {
		r.mistake(blame(at, one), "%s", one)
	}
}

var flagName = regexp.MustCompile(`\B--[a-z][a-z-]*`)

// blame returns the value in n, or in a mapping within it, that a message quotes, or else n.
func blame(n *yaml.Node, message string) *yaml.Node {
	for _, inner := range n.Content {
		if inner.Kind == yaml.ScalarNode && strings.Contains(message, strconv.Quote(inner.Value)) {
			return inner
		}
		if found := blame(inner, message); found != inner {
			return found
		}
	}
	return n
}
