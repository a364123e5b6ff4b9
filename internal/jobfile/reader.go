package jobfile

import (
	"encoding"
	"errors"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// reader walks a job file's YAML. It notes each mistake and goes on, so that all are
// reported together.
type reader struct {
	lines    []string
	mistakes Mistakes
	values   map[string]string   // of every declared parameter
	unset    map[string]bool     // those that have no value yet, when a file is only checked
	uses     map[string][]string // the keys under which each is used
	open     bool                // the present step depends on one of those
	stepAt   map[string]int      // the line of each step
}

var syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// parse returns the file's one document, or nil.
func (r *reader) parse(text string) *yaml.Node {
	r.lines = strings.Split(text, "\n")
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var document, second yaml.Node
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		r.mistakes.add(1, 1, "the file is empty; a job needs job and steps")
		return nil
	}
	if err == nil {
		if err = decoder.Decode(&second); err == nil && second.Content[0].ShortTag() != "!!null" {
			r.mistake(&second, "a file holds one job, and this begins a second document")
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.syntax(err)
		return nil
	}
	return document.Content[0]
}

var unquotedReference = regexp.MustCompile(`[{\[](?:[^"']|"[^"]*"|'[^']*')*?(\$\{)`)

func (r *reader) syntax(err error) {
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // there is none for the first line
	line = min(max(line, 1), len(r.lines))
	// For some errors the parser names the line before.
	for i, text := range r.lines[line-1 : min(line+1, len(r.lines))] {
		if at := unquotedReference.FindStringSubmatchIndex(text); at != nil {
			r.mistakes.add(line+i, at[2]+1, `not valid YAML: within { } or [ ], put quotes around a value that has ${...}`)
			return
		}
		if indent := text[:len(text)-len(strings.TrimLeft(text, " \t"))]; strings.Contains(indent, "\t") {
			r.mistakes.add(line+i, strings.IndexByte(indent, '\t')+1, "not valid YAML: indent with spaces, not with tabs")
			return
		}
	}
	r.mistakes.add(line, 1, "not valid YAML, here or just below: %s", parts[2])
}

// pair is one entry of a mapping.
type pair struct{ key, value *yaml.Node }

func (r *reader) is(kind yaml.Kind, n *yaml.Node, what string) bool {
	shapes := map[yaml.Kind]string{yaml.MappingNode: "keys with values", yaml.SequenceNode: "a list", yaml.ScalarNode: "a single value"}
	switch {
	case n.Kind == yaml.AliasNode:
		r.mistake(n, "%s is an alias, and job files have none; if it is text, put it in quotes", what)
	case n.Kind != kind:
		r.mistake(n, "%s must be %s", what, shapes[kind])
	case n.ShortTag() == "!!null":
		r.mistake(n, "%s has no value; if you mean the text %q, put it in quotes", what, n.Value)
	case n.Style&yaml.TaggedStyle != 0:
		r.mistake(n, "%s begins with a YAML tag; if it is text, put it in quotes", what)
	default:
		return true
	}
	return false
}

func (r *reader) pairs(n *yaml.Node, what string) []pair {
	if !r.is(yaml.MappingNode, n, what) {
		return nil
	}
	var pairs []pair
	for entry := range slices.Chunk(n.Content, 2) {
		key := entry[0]
		if first := slices.IndexFunc(pairs, func(p pair) bool { return p.key.Value == key.Value }); first >= 0 {
			r.mistake(key, "%s is given twice, first on line %d", key.Value, pairs[first].key.Line)
		} else if r.is(yaml.ScalarNode, key, "a key") {
			pairs = append(pairs, pair{key, entry[1]})
		}
	}
	return pairs
}

// fields returns the values of a mapping that may have only the known keys.
func (r *reader) fields(n *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for _, p := range r.pairs(n, what) {
		if slices.Contains(known, p.key.Value) {
			fields[p.key.Value] = p.value
		} else {
			r.mistake(p.key, "unknown key %q; %s takes %s", p.key.Value, what, strings.Join(known, ", "))
		}
	}
	return fields
}

// targets maps the keys of a mapping to the variables that they set.
type targets map[string]reflect.Value

// targetsOf returns the fields of a struct by their yaml tags.
func targetsOf[T any](s *T) targets {
	all, value := targets{}, reflect.ValueOf(s).Elem()
	for _, field := range reflect.VisibleFields(value.Type()) {
		if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" && key != "-" {
			all[key] = value.FieldByIndex(field.Index)
		}
	}
	return all
}

// take moves the given keys to new targets.
func (t targets) take(keys ...string) targets {
	taken := targets{}
	for _, key := range keys {
		if value, ok := t[key]; ok {
			taken[key] = value
			delete(t, key)
		}
	}
	return taken
}

// fill sets targets from a mapping, and returns its values, including those of more keys.
func (r *reader) fill(n *yaml.Node, what string, into targets, more ...string) map[string]*yaml.Node {
	fields := r.fields(n, what, append(more, slices.Sorted(maps.Keys(into))...)...)
	for key, target := range into {
		r.set(fields[key], key, target)
	}
	return fields
}

// read returns the value of a key, or the zero T if n is nil.
func read[T any](r *reader, n *yaml.Node, key string) (value T) {
	r.set(n, key, reflect.ValueOf(&value).Elem())
	return value
}

// set takes values as they were typed, whatever YAML would make of them: 007 and no stay text.
func (r *reader) set(n *yaml.Node, key string, v reflect.Value) {
	if n == nil {
		return
	}
	_, isText := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		r.set(n, key, v.Elem())
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, p := range r.pairs(n, key) {
			value := reflect.New(v.Type().Elem()).Elem()
			r.set(p.value, key, value)
			v.SetMapIndex(reflect.ValueOf(read[string](r, p.key, key)), value)
		}
	case kind == reflect.Slice && !isText:
		items := []*yaml.Node{n}
		if n.Kind == yaml.SequenceNode {
			items = n.Content
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			r.set(item, key, v.Index(i))
		}
	case r.is(yaml.ScalarNode, n, key):
		if text, known := r.substitute(n, key); known {
			if err := setText(v, text); err != nil {
				r.mistake(n, "%s is %q, but %v", key, text, err)
			}
		}
	}
}

func setText(v reflect.Value, text string) error {
	if own, ok := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr()); ok {
		return own.UnmarshalText([]byte(text))
	}
	switch {
	case v.Kind() == reflect.Bool:
		value, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("must be true or false")
		}
		v.SetBool(value)
	case v.CanInt():
		value, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, v.Type().Bits())
		if err != nil || value < 0 {
			return errors.New("must be a whole number, 0 or more")
		}
		v.SetInt(value)
	default:
		v.SetString(text)
	}
	return nil
}
