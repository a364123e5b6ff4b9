package snapshot

// Each word is decided by one random byte; these are upper bounds on it.
const (
	glueBelow    = 88
	topicBelow   = glueBelow + 35
	formulaBelow = topicBelow + 5
)

const wrapColumn = 79

// phrase is a glue word followed by two terms.
type phrase [3]*word

// chooseTopic picks the phrases that a record keeps returning to. They are
// what makes one record compressible on its own, as a real one is.
func (g *generator) chooseTopic() {
	for i := range g.topic {
		g.topic[i] = phrase{&g.words.glue[g.below(len(g.words.glue))], g.term(), g.term()}
	}
}

func (g *generator) term() *word { return &g.words.terms[g.below(len(g.words.terms))] }

// appendProse appends about size bytes of sentences, wrapped with lineBreak.
func (g *generator) appendProse(dst []byte, size int, lineBreak string) []byte {
	start := len(dst)
	lineStart, capital := start, true
	var pending []*word
	for {
		bits, wordStart := g.next(), len(dst)
		kind, choice, punctuation := uint8(bits), uint(bits>>16), uint8(bits>>8)
		switch {
		case len(pending) > 0:
			dst, pending = pending[0].appendTo(dst), pending[1:]
		case kind < glueBelow:
			dst = g.words.glue[choice%uint(len(g.words.glue))].appendTo(dst)
		case kind < topicBelow:
			words := g.topic[choice%uint(len(g.topic))][bits>>32%3:]
			dst, pending = words[0].appendTo(dst), words[1:]
		case kind < formulaBelow && g.usesTeX:
			dst = append(dst, pick(&g.random, formulas)...)
		default:
			dst = g.words.terms[choice%uint(len(g.words.terms))].appendTo(dst)
		}
		if capital && dst[wordStart] >= 'a' && dst[wordStart] <= 'z' {
			dst[wordStart] -= 'a' - 'A'
		}
		if len(dst)-start >= size {
			return dst
		}
		capital = punctuation < 10
		if capital {
			dst = append(dst, '.')
		} else if punctuation < 20 {
			dst = append(dst, ',')
		}
		if len(dst)-lineStart > wrapColumn-8 {
			dst = append(dst, lineBreak...)
			lineStart = len(dst)
		} else {
			dst = append(dst, ' ')
		}
	}
}
