package file

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/internal/bytemap"
)

// ErrCutShort is found in the error for JSON that is right as far as it goes.
var ErrCutShort = errors.New("the JSON is cut short")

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

func (s *scanner) value(i, depth int) int {
	switch c := s.peek(i); {
	case c == '"':
		return s.text(i)
	case c == '{' || c == '[':
		if depth == maxDepth {
			return s.fail(i, "a value nested less than 10,000 deep")
		}
		if c == '{' {
			return s.object(i, depth+1)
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

func (s *scanner) object(i, depth int) int {
	for first := true; i >= 0; first = false {
		var name quoted
		if name, i = s.lead(i, first); name.end == 0 {
			break
		}
		i = s.value(i, depth)
	}
	return i
}

// quoted is where the inside of a string lies.
type quoted struct {
	start, end int
	escaped    bool
}

// lead passes from the opening brace of an object, or from the end of one of its
// values, to the next value. If there is none, name is zero, and it passes the closing brace.
func (s *scanner) lead(i int, first bool) (name quoted, next int) {
	if first {
		i++
	}
	switch i = s.space(i); {
	case s.peek(i) == '}':
		return quoted{}, i + 1
	case first:
	case s.peek(i) == ',':
		i = s.space(i + 1)
	default:
		return quoted{}, s.fail(i, "a comma or a closing brace")
	}
	if s.peek(i) != '"' {
		return quoted{}, s.fail(i, "a name in quotes")
	}
	end := s.text(i)
	if end < 0 {
		return quoted{}, -1
	}
	colon := s.space(end)
	if s.peek(colon) != ':' {
		return quoted{}, s.fail(colon, "a colon")
	}
	return quoted{i + 1, end - 1, s.escapes != noEscapes}, s.space(colon + 1)
}

func (s *scanner) array(i, depth int) int {
	if i = s.space(i + 1); s.peek(i) == ']' {
		return i + 1
	}
	for {
		if i = s.value(i, depth); i < 0 {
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
	if end := i + len(want); end <= len(s.doc) && string(s.doc[end-4:end]) == want[len(want)-4:] {
		return end // the first letter has been seen
	}
	n := 0
	for s.peek(i+n) == want[n] {
		n++
	}
	return s.fail(i+n, "the rest of "+want)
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
	for ; i+8 <= len(s.doc); i += 8 {
		if other := bytemap.NotDigits(binary.LittleEndian.Uint64(s.doc[i:])); other != 0 {
			return i + bits.TrailingZeros64(other)>>3
		}
	}
	for isDigit(s.peek(i)) {
		i++
	}
	return i
}

func isDigit(c byte) bool { return c-'0' < 10 }
