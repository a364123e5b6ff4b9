package file

import "github.com/windrow-batch/windrow/internal/bytemap"

// elementScanner finds the end of a JSON value that arrives in pieces, by its
// quotes and brackets alone.
type elementScanner struct {
	closers  []byte // that are awaited, the innermost last
	inString bool
}

type elementState uint8

const (
	elementGoesOn elementState = iota
	elementEnded
	elementBroken
)

// scan goes on from buf[i], and returns the index at which it stopped. marks has
// the quotes, backslashes and control characters of buf.
func (s *elementScanner) scan(buf []byte, marks bytemap.Map, i int) (int, elementState) {
	for ; i < len(buf); i++ {
		if s.inString {
			if i = marks.Next(i); i == len(buf) {
				break
			}
			switch buf[i] {
			case '"':
				if s.inString = false; len(s.closers) == 0 {
					return i + 1, elementEnded
				}
			case '\\':
				if i+1 == len(buf) {
					return i, elementGoesOn
				}
				i++
			case '\n': // a quote is missing, and from here on strings would pass for structure
				return i, elementBroken
			}
			continue
		}
		switch c := buf[i]; c {
		case '"':
			s.inString = true
		case '{', '[':
			if len(s.closers) == maxDepth {
				return i, elementBroken
			}
			s.closers = append(s.closers, c+(']'-'['))
		case '}', ']':
			last := len(s.closers) - 1
			if last < 0 {
				return i, elementEnded
			}
			if s.closers[last] != c {
				return i, elementBroken
			}
			if s.closers = s.closers[:last]; last == 0 {
				return i + 1, elementEnded
			}
		case ',', ' ', '\t', '\r', '\n':
			if len(s.closers) == 0 {
				return i, elementEnded
			}
		}
	}
	return i, elementGoesOn
}
