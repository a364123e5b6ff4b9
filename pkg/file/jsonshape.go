package file

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// jsonShape is what a Go type can take from JSON. It finds what the decoder
// turns into a zero without a word.
type jsonShape struct {
	nullable bool
	target   *jsonShape            // of a pointer
	exact    map[string]*jsonShape // a struct's fields, by name
	folded   map[string]*jsonShape // and by folded name
	rest     *jsonShape            // of elements, and of members that have no field
}

var jsonNull = []byte("null")

func shapeOf(t reflect.Type, known map[reflect.Type]*jsonShape) *jsonShape {
	if s := known[t]; s != nil {
		return s
	}
	kind, methods := t.Kind(), reflect.PointerTo(t)
	s := &jsonShape{nullable: kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map || kind == reflect.Interface}
	known[t] = s
	_, decodes := methods.MethodByName("UnmarshalJSON")
	_, streams := methods.MethodByName("UnmarshalJSONFrom")
	switch {
	case decodes || streams: // the type has its own say
		s.nullable = t != reflect.TypeFor[time.Time]()
	case methods.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
	case kind == reflect.Pointer:
		s.target = shapeOf(t.Elem(), known)
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
		s.rest = shapeOf(t.Elem(), known)
	case kind == reflect.Struct:
		s.addFields(t, known)
	}
	return s
}

// addFields goes through embedded structs level by level, as an outer field hides an inner one.
func (s *jsonShape) addFields(t reflect.Type, known map[reflect.Type]*jsonShape) {
	s.exact, s.folded = map[string]*jsonShape{}, map[string]*jsonShape{}
	structs := []reflect.Type{t}
	for i := 0; i < len(structs); i++ {
		for f := range structs[i].Fields() {
			tag, inner := strings.Split(f.Tag.Get("json"), ","), f.Type
			if inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			inlined := f.Anonymous && tag[0] == "" && inner.Kind() == reflect.Struct ||
				slices.ContainsFunc(tag[1:], func(option string) bool { return option == "embed" || option == "inline" || option == "unknown" })
			switch {
			case inlined && inner.Kind() != reflect.Struct:
				s.rest = cmp.Or(shapeOf(inner, known).rest, &jsonShape{nullable: true})
			case inlined && !slices.Contains(structs, inner):
				structs = append(structs, inner)
			case !inlined && (f.IsExported() || f.Anonymous) && f.Tag.Get("json") != "-":
				name, field := cmp.Or(strings.Trim(tag[0], "'"), f.Name), shapeOf(f.Type, known)
				s.exact[name] = cmp.Or(s.exact[name], field)
				if folded := string(appendFolded(nil, []byte(name))); !slices.Contains(tag[1:], "case:strict") {
					s.folded[folded] = cmp.Or(s.folded[folded], field)
				}
			}
		}
	}
}

func appendFolded(dst, name []byte) []byte {
	for _, r := range string(name) {
		if r != '_' && r != '-' {
			dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
		}
	}
	return dst
}

// member returns the shape that takes the member with this name, or nil.
func (s *jsonShape) member(name []byte) *jsonShape {
	if field := s.exact[string(name)]; field != nil {
		return field
	}
	var room [64]byte
	return cmp.Or(s.folded[string(appendFolded(room[:0], name))], s.rest)
}

// check looks again at a record that has been decoded, but only if it gave the
// zero value or has the word null in it.
func (s *jsonShape) check(record []byte, zero bool) error {
	if s.target != nil {
		return s.target.check(record, true)
	}
	if zero && len(s.exact) > 0 {
		matched := false
		err := EachMember(record, func(name []byte, _ Value) { matched = matched || s.member(name) != nil })
		if err == nil && !matched {
			return errors.New("the line has no member for any field of the record")
		}
	}
	if path, found := s.strayNull(record); found {
		return fmt.Errorf("%q is null, which its field cannot hold unless it is a pointer", path)
	}
	return nil
}

// strayNull returns the path to the first null in valid JSON that s cannot hold.
func (s *jsonShape) strayNull(value []byte) (path string, found bool) {
	switch {
	case value[0] == 'n':
		return "", !s.nullable
	case s.target != nil:
		return s.target.strayNull(value)
	case s.exact == nil && s.rest == nil, !bytes.Contains(value, jsonNull):
	case value[0] == '{':
		_ = EachMember(value, func(name []byte, v Value) { // the decoder has found it valid
			if first := v.Raw[0]; found || first != 'n' && first != '{' && first != '[' {
				return
			}
			if field := s.member(name); field != nil {
				if path, found = field.strayNull(v.Raw); found {
					path = "/" + string(name) + path
				}
			}
		})
	case value[0] == '[' && s.rest != nil:
		scan := borrowObject()
		defer scan.giveBack()
		scan.doc = value
		scan.marks.Fill(value, '"', '\\')
		for n, start := 0, scan.space(1); start < len(value)-1; n++ {
			end := scan.value(start, 0)
			if end < 0 {
				break
			}
			if path, found = s.rest.strayNull(value[start:end]); found {
				return fmt.Sprintf("/%d%s", n, path), true
			}
			start = scan.space(scan.space(end) + 1)
		}
	}
	return path, found
}
