package file

import (
	"errors"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/internal/bytemap"
)

// ErrCutShort is found in the error for JSON that is right as far as it goes.
var ErrCutShort = errors.New("the JSON is cut short")

// EachMember checks that doc is one valid JSON object in UTF-8, and calls visit
// for each of its members, in order. It allocates nothing: name and value are
// parts of doc. visit may have been called by the time that an error is found.
func EachMember(doc []byte, visit func(name []byte, value Value)) error {
	s := spareScanners.Get().(*scanner) //nolint:errcheck // the pool holds nothing else
	defer func() { s.doc = nil; spareScanners.Put(s) }()
	s.doc = doc
	ascii := s.marks.Fill(doc, '"', '\\')
	start := s.space(0)
	end := s.value(start, 0, visit)
	if end >= 0 {
		if end = s.space(end); end < len(doc) {
			end = s.fail(end, "the end of the record")
		}
	}
	switch {
	case end < 0:
		return s.err
	case !ascii && !utf8.Valid(doc):
		return errors.New("the record is not valid UTF-8")
	case doc[start] != '{':
		return errors.New("the record is valid JSON, but not an object")
	}
	return nil
}

var spareScanners = sync.Pool{New: func() any { return new(scanner) }}

const maxDepth = 10_000

// scanner checks JSON. Each method takes the index at which its production
// begins, and returns the index after it, or -1 once err is set.
type scanner struct {
	doc     []byte
	marks   bytemap.Map // of quotes, backslashes and control characters
	escapes escapes     // of the last string
	err     error
}

func (s *scanner) fail(at int, want string) int {
	if at >= len(s.doc) {
		s.err = fmt.Errorf("%w after %d bytes", ErrCutShort, len(s.doc))
	} else {
		_, size := utf8.DecodeRune(s.doc[at:])
		s.err = fmt.Errorf("invalid JSON: %q at byte %d of the record, in place of %s", string(s.doc[at:at+size]), at+1, want)
	}
	return -1
}

// peek returns the byte at i; 0, which JSON allows nowhere, is past the end.
func (s *scanner) peek(i int) byte {
	if uint(i) < uint(len(s.doc)) {
		return s.doc[i]
	}
	return 0
}

func (s *scanner) space(i int) int {
	for {
		if c := s.peek(i); c > ' ' || c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return i
		}
		i++
	}
}

func (s *scanner) value(i, depth int, visit func([]byte, Value)) int {
	switch c := s.peek(i); {
	case c == '"':
		return s.text(i)
	case c == '{' || c == '[':
		if depth == maxDepth {
			return s.fail(i, "a value nested less than 10,000 deep")
		}
		if c == '{' {
			return s.object(i, depth+1, visit)
		}
		return s.array(i, depth+1)
	case c == 'n':
		return s.word(i, "null")
	case c == 't':
		return s.word(i, "true")
	case c == 'f':
		return s.word(i, "false")
	case c == '-' || isDigit(c):
		return s.number(i)
	}
	return s.fail(i, "a value")
}

func (s *scanner) object(i, depth int, visit func([]byte, Value)) int {
	if i = s.space(i + 1); s.peek(i) == '}' {
		return i + 1
	}
	for {
		if s.peek(i) != '"' {
			return s.fail(i, "a name in quotes")
		}
		nameEnd := s.text(i)
		escaped := s.escapes != noEscapes
		if nameEnd < 0 {
			return -1
		}
		colon := s.space(nameEnd)
		if s.peek(colon) != ':' {
			return s.fail(colon, "a colon")
		}
		start := s.space(colon + 1)
		end := s.value(start, depth, nil)
		if end < 0 {
			return -1
		}
		if visit != nil {
			name := s.doc[i+1 : nameEnd-1]
			if escaped {
				if plain, err := appendUnescaped(nil, name); err == nil {
					name = plain
				}
			}
			visit(name, Value{s.doc[start:end:end], s.escapes})
		}
		switch i = s.space(end); s.peek(i) {
		case ',':
			i = s.space(i + 1)
		case '}':
			return i + 1
		default:
			return s.fail(i, "a comma or a closing brace")
		}
	}
}

func (s *scanner) array(i, depth int) int {
	if i = s.space(i + 1); s.peek(i) == ']' {
		return i + 1
	}
	for {
		if i = s.value(i, depth, nil); i < 0 {
			return -1
		}
		switch i = s.space(i); s.peek(i) {
		case ',':
			i = s.space(i + 1)
		case ']':
			return i + 1
		default:
			return s.fail(i, "a comma or a closing bracket")
		}
	}
}

func (s *scanner) text(i int) int {
	s.escapes = noEscapes
	for i++; ; {
		switch i = s.marks.Next(i); s.peek(i) {
		case '"':
			return i + 1
		case '\\':
			s.escapes |= someEscapes
			if unescapes[s.peek(i+1)] != 0 {
				i += 2
			} else if i = s.unicodeEscape(i + 1); i < 0 {
				return -1
			}
		default:
			return s.fail(i, "an escape for it")
		}
	}
}

func (s *scanner) unicodeEscape(i int) int {
	if s.peek(i) != 'u' {
		return s.fail(i, "a valid escape")
	}
	s.escapes |= unicodeEscapes
	for digit := i + 1; digit <= i+4; digit++ {
		if hexValue(s.peek(digit)) < 0 {
			return s.fail(digit, "a hex digit")
		}
	}
	return i + 5
}

func (s *scanner) word(i int, want string) int {
	for n := range len(want) {
		if s.peek(i+n) != want[n] {
			return s.fail(i+n, "the rest of "+want)
		}
	}
	return i + len(want)
}

func (s *scanner) number(i int) int {
	if s.peek(i) == '-' {
		i++
	}
	if s.peek(i) == '0' {
		i++
	} else {
		i = s.digits(i)
	}
	if s.peek(i) == '.' {
		i = s.digits(i + 1)
	}
	if s.peek(i)|0x20 == 'e' {
		if i++; s.peek(i) == '+' || s.peek(i) == '-' {
			i++
		}
		i = s.digits(i)
	}
	return i
}

func (s *scanner) digits(i int) int {
	if !isDigit(s.peek(i)) {
		return s.fail(i, "a digit")
	}
	for isDigit(s.peek(i)) {
		i++
	}
	return i
}

func isDigit(c byte) bool { return c-'0' < 10 }
