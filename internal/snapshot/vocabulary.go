package snapshot

import (
	"strings"
	"sync"
)

// word is padded to a fixed size, so that appending it is one short copy.
type word struct {
	text [15]byte
	size uint8
}

func newWord(text string) word {
	var w word
	w.size = uint8(copy(w.text[:], text))
	return w
}

func (w *word) appendTo(dst []byte) []byte {
	return append(dst, w.text[:]...)[:len(dst)+int(w.size)]
}

// vocabulary is the same for every seed. Entries repeat in the tables of words
// as often as they should be drawn.
type vocabulary struct {
	glue  [256]word
	terms [4096]word
	names [4096]word
}

var (
	// Most frequent first.
	glueWords = strings.Fields(`the of and a in to is we for that with are on by this as an be from
		which at can these it or between also our has not have two its both`)
	onsets   = strings.Fields("b c c d d f g l m m n p p r r s s t t v ch cr gr pl pr qu sp st tr")
	vowels   = strings.Fields("a a e e e i i o o u")
	codas    = []string{"", "", "", "", "n", "r", "l", "s", "m", "c"}
	prefixes = []string{"", "", "", "", "", "", "", "con", "re", "in", "de", "ex", "pro", "inter"}
	suffixes = []string{"", "", "s", "s", "ed", "ing", "tion", "tion", "tions", "al", "ic", "ity", "ly", "ent", "ive"}

	// As they stand in JSON, so each backslash is doubled.
	formulas = []string{
		`$\\alpha$`, `$\\N$`, `$\\nu_\\tau$`, `$\\beta>1$`, `$\\sim 10^{4}$`, `$\\mathbb{R}^n$`,
		`$\\frac{1}{2}$`, `$t\\to\\infty$`, `{\\it a}`, `$\\rho_{\\rm c}$`, `5\\%`, `$\\{x\\}$`,
	}
	accents = []accent{
		{`\\'a`, `\u00e1`}, {`\\'e`, `\u00e9`}, {`\\\"o`, `\u00f6`}, {`\\\"u`, `\u00fc`},
		{`\\~n`, `\u00f1`}, {`\\v{s}`, `\u0161`}, {`{\\l}`, `\u0142`},
	}

	oldArchives = strings.Fields("astro-ph cond-mat gr-qc hep-ex hep-ph hep-th math nucl-th physics quant-ph")
	categories  = strings.Fields(`astro-ph.CO astro-ph.GA cond-mat.mes-hall cond-mat.str-el cs.CV cs.LG gr-qc
		hep-ex hep-ph hep-th math-ph math.AG math.CO math.PR nucl-th physics.optics quant-ph stat.ML`)
)

// accent is one letter, which authors spells in TeX and authors_parsed in Unicode.
type accent struct{ tex, unicode string }

var sharedVocabulary = sync.OnceValue(func() *vocabulary {
	v, r := new(vocabulary), new(random)
	for i := range v.glue {
		v.glue[i] = newWord(glueWords[skewed(i, len(v.glue), len(glueWords))])
	}
	distinct := make([]word, 3000)
	for i := range distinct {
		distinct[i] = newWord(pick(r, prefixes) + syllables(r, r.between(1, 2)) + pick(r, suffixes))
	}
	for i := range v.terms {
		v.terms[i] = distinct[skewed(i, len(v.terms), len(distinct))]
	}
	for i := range v.names {
		name := syllables(r, r.between(2, 3))
		v.names[i] = newWord(strings.ToUpper(name[:1]) + name[1:])
	}
	return v
})

// skewed maps the slots of a table to n choices, giving the first ones most.
func skewed(slot, slots, n int) int {
	share := float64(slot) / float64(slots)
	return int(share * share * float64(n))
}

func syllables(r *random, n int) string {
	var text strings.Builder
	for range n {
		text.WriteString(pick(r, onsets) + pick(r, vowels) + pick(r, codas))
	}
	return text.String()
}
