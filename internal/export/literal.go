package export

// short is as many bytes as can be copied in one move, with no call and no choice by length.
type short [16]byte

// appendShort appends the first n bytes of text, and may write over the room after them.
func appendShort(dst []byte, text *short, n int) []byte {
	return append(dst, text[:]...)[:len(dst)+n]
}

// literal is fixed text.
type literal struct {
	text string
	head short
}

func newLiteral(text string) literal {
	l := literal{text: text}
	copy(l.head[:], text)
	return l
}

func (l *literal) append(dst []byte) []byte {
	if len(l.text) > len(l.head) {
		return append(dst, l.text...)
	}
	return appendShort(dst, &l.head, len(l.text))
}
