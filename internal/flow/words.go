package flow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrPassword refuses a parameter without quoting it.
var ErrPassword = Hint(errors.New("a parameter holds a password, and parameters are stored and shown"),
	"keep the secret in an environment variable, and let the step read it there")

// HoldsPassword reports whether text must be neither stored nor shown.
func HoldsPassword(text string) bool { return Redact(text) != text }

// ReadWords returns the texts that name=value words give to each of params, in their order.
// Names, and values from a OneOf, may be typed in any case.
func ReadWords(params []Param, words []string) ([][]string, error) {
	texts, names := make([][]string, len(params)), make([]string, len(params))
	for i, p := range params {
		names[i] = p.Name
	}
	for _, word := range words {
		name, text, ok := strings.Cut(word, "=")
		at := indexInAnyCase(names, name)
		switch {
		case HoldsPassword(text), at < 0 && HoldsPassword(word):
			return nil, ErrPassword // before any message can quote it
		case !ok:
			return nil, withUsage(params, "%q is not of the form name=value", word)
		case at < 0:
			return nil, withUsage(params, "there is no parameter %q", name)
		case texts[at] != nil && !strings.HasSuffix(params[at].Type, ListMark):
			return nil, withUsage(params, "parameter %s is given twice", names[at])
		case text == "" && params[at].Required:
			return nil, withUsage(params, "parameter %s is required, and is empty", names[at])
		}
		if i := indexInAnyCase(params[at].OneOf, text); i >= 0 {
			text = params[at].OneOf[i]
		}
		texts[at] = append(texts[at], text)
	}
	return texts, nil
}

// indexInAnyCase prefers an exact match.
func indexInAnyCase(known []string, typed string) int {
	if i := slices.Index(known, typed); i >= 0 {
		return i
	}
	return slices.IndexFunc(known, func(s string) bool { return strings.EqualFold(s, typed) })
}

// Missing is the error for the one of params that is required and was not given.
func Missing(params []Param, name string) error {
	return withUsage(params, "parameter %s is required", name)
}

// Allows checks text against p's OneOf.
func (p Param) Allows(text string) error {
	if p.OneOf != nil && !slices.Contains(p.OneOf, text) {
		return fmt.Errorf("parameter %s is %q, but must be one of %s", p.Name, text, strings.Join(p.OneOf, ", "))
	}
	return nil
}

func withUsage(params []Param, format string, args ...any) error {
	words := make([]string, len(params))
	for i, p := range params {
		words[i] = p.Usage()
	}
	return Hint(fmt.Errorf(format, args...), "the job takes "+cmp.Or(strings.Join(words, " "), "no parameters"))
}
