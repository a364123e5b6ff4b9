package load

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/windrow-batch/windrow/pkg/file"
)

// path leads to a value in a record. The empty path is the whole record.
type path []segment

// segment is a member's name or, if index is not negative, a place in an array.
type segment struct {
	name  string
	index int
}

const quotedName = `("(?:[^"\\]|\\.)*")`

// A bare name has none of the signs of wildcards, filters and functions, which would match nothing.
var segmentPattern = regexp.MustCompile(`^(?:\.?\[` + quotedName + `\]|\['([^'\\]*)'\]|\.` + quotedName + `|\.([^.\[\]"*?()\\]+)|\[(\d{1,9})\])`)

// parsePath reads $, $.a.b[0] or $["a.b"]. Anything else is the name of an input column.
func parsePath(source string) (path, error) {
	if source == "" {
		return nil, errors.New("it is empty")
	}
	if source != "$" && !strings.HasPrefix(source, "$.") && !strings.HasPrefix(source, "$[") {
		return path{{name: source, index: -1}}, nil
	}
	var p path
	for rest := source[1:]; rest != ""; {
		m := segmentPattern.FindStringSubmatch(rest)
		next, sound := segment{index: -1}, m != nil && (m[5] == "" || p != nil)
		if sound {
			if next.name = m[2] + m[4]; m[1]+m[3] != "" {
				sound = json.Unmarshal([]byte(m[1]+m[3]), &next.name) == nil
			}
		}
		if !sound {
			return nil, fmt.Errorf(`%s is not a path such as $.author.name, $.tags[0] or $["a.b"]`, source)
		}
		if m[5] != "" {
			next.index, _ = strconv.Atoi(m[5]) // nine digits fit
		}
		p, rest = append(p, next), rest[len(m[0]):]
	}
	return p, nil
}

// follow returns the value at p within v, which is valid JSON, or the zero Value.
func (p path) follow(v file.Value) file.Value {
	for _, next := range p {
		var found file.Value
		switch {
		case v.IsNull():
			return v
		case next.index < 0 && v.Raw[0] == '{':
			_ = file.EachMember(v.Raw, func(name []byte, member file.Value) { // it has been checked
				if string(name) == next.name {
					found = member
				}
			})
		case next.index >= 0 && v.Raw[0] == '[':
			var elements []json.RawMessage
			if json.Unmarshal(v.Raw, &elements) == nil && next.index < len(elements) {
				found = file.Value{Raw: elements[next.index]}
			}
		}
		v = found
	}
	return v
}
