package snapshot

var authorCounts = quantiles{1, 1, 1, 2, 3, 4, 7, 22, 70}

// author is a made-up person. An accent, if any, ends the family name.
type author struct {
	given, family *word
	accent        accent
}

func (g *generator) chooseAuthors(rec record) {
	count := g.draw(&authorCounts)
	if rec.collaboration {
		// Smaller in a small file, where one line would skew the proportions.
		count = min(g.between(300, 3000), max(g.layout.records/8, 200))
	}
	g.usesInitials = rec.collaboration || g.percent(45)
	g.authors = g.authors[:0]
	for range count {
		names := &g.words.names
		a := author{given: &names[g.below(len(names))], family: &names[g.below(len(names))]}
		if g.percent(3) {
			a.accent = pick(&g.random, accents)
		}
		g.authors = append(g.authors, a)
	}
}

func appendGivenName(dst []byte, a author, initial bool) []byte {
	if initial {
		return append(dst, a.given.text[0], '.')
	}
	return a.given.appendTo(dst)
}

func appendName(dst []byte, a author, initial bool) []byte {
	dst = append(appendGivenName(dst, a, initial), ' ')
	return append(a.family.appendTo(dst), a.accent.tex...)
}

func (g *generator) appendAuthors(dst []byte) []byte {
	lineStart := len(dst)
	for i, a := range g.authors {
		switch {
		case i == 0:
		case len(dst)-lineStart > wrapColumn-12:
			dst = append(dst, `,\n  `...)
			lineStart = len(dst)
		case i == len(g.authors)-1:
			dst = append(dst, " and "...)
		default:
			dst = append(dst, ", "...)
		}
		dst = appendName(dst, a, g.usesInitials)
	}
	return dst
}

func (g *generator) appendParsedAuthors(dst []byte) []byte {
	for i, a := range g.authors {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = a.family.appendTo(append(dst, `["`...))
		dst = append(append(dst, a.accent.unicode...), `","`...)
		dst = append(appendGivenName(dst, a, g.usesInitials), `",""]`...)
	}
	return dst
}
