package snapshot

import (
	"strconv"
	"time"
)

var (
	titleBytes    = quantiles{14, 22, 38, 51, 66, 87, 106, 140, 220}
	commentBytes  = quantiles{1, 1, 2, 10, 36, 76, 140, 280, 570}
	abstractBytes = quantiles{60, 190, 425, 600, 815, 1140, 1590, 1950, 2100}
	versionCounts = quantiles{1, 1, 1, 1, 1, 2, 3, 5, 14}
)

// Months are counted from January 1900, and ids take their date from them.
const (
	firstOldMonth  = 91*12 + 7  // 9108
	firstNewMonth  = 107*12 + 3 // 0704
	fiveDigitMonth = 115 * 12   // 1501
	endMonth       = 126 * 12
)

// generator renders records. Apart from layout and words, its fields describe
// the record being written.
type generator struct {
	random
	layout layout
	words  *vocabulary

	topic        [8]phrase
	authors      []author
	usesInitials bool
	usesTeX      bool
}

func newGenerator(l layout) *generator {
	return &generator{layout: l, words: sharedVocabulary()}
}

// appendRecord appends one line, with the fields in the real file's order.
func (g *generator) appendRecord(dst []byte, rec record) []byte {
	g.state = rec.content
	g.usesTeX = g.percent(30)
	g.chooseTopic()
	g.chooseAuthors(rec)

	dst, month := g.appendID(append(dst, `{"id":"`...), rec.number)
	dst = optional(append(dst, `","submitter":`...), !rec.nullSubmitter, func(dst []byte) []byte {
		return appendName(dst, g.authors[0], false)
	})
	dst = g.appendAuthors(append(dst, `,"authors":"`...))
	dst = g.appendProse(append(dst, `","title":"`...), g.draw(&titleBytes), `\n  `)
	dst = optional(append(dst, `","comments":`...), g.percent(87), g.appendComments)
	published := g.percent(20)
	if rec.hasDOI {
		published = g.percent(71)
	}
	dst = optional(append(dst, `,"journal-ref":`...), published, g.appendJournalRef)
	dst = optional(append(dst, `,"doi":`...), rec.hasDOI, func(dst []byte) []byte { return g.appendDOIs(dst, rec) })
	dst = optional(append(dst, `,"report-no":`...), g.percent(8), g.appendReportNumber)
	dst = g.appendCategories(append(dst, `,"categories":"`...))
	dst = optional(append(dst, `","license":`...), g.percent(65), func(dst []byte) []byte {
		return append(dst, "http://arxiv.org/licenses/nonexclusive-distrib/1.0/"...)
	})
	dst = g.appendAbstract(append(dst, `,"abstract":"`...), rec)
	dst, updated := g.appendVersions(append(dst, `","versions":[`...), month)
	dst = updated.AppendFormat(append(dst, `],"update_date":"`...), time.DateOnly)
	dst = g.appendParsedAuthors(append(dst, `","authors_parsed":[`...))
	return append(dst, "]}\n"...)
}

// optional appends a quoted value, or null.
func optional(dst []byte, present bool, appendValue func([]byte) []byte) []byte {
	if !present {
		return append(dst, "null"...)
	}
	return append(appendValue(append(dst, '"')), '"')
}

// appendID appends an id that no other number has, and returns its month.
func (g *generator) appendID(dst []byte, number int) (_ []byte, month int) {
	appendMonth := func(dst []byte) []byte { return appendPadded(dst, month/12%100*100+month%12+1, 4) }
	if old := number - g.layout.firstOldStyle(); old >= 0 {
		const months = firstNewMonth - firstOldMonth
		inArchive := old / len(oldArchives)
		month = firstOldMonth + inArchive%months
		dst = append(append(dst, oldArchives[old%len(oldArchives)]...), '/')
		return appendPadded(appendMonth(dst), inArchive/months+1, 3), month
	}
	perMonth := max(g.layout.firstOldStyle()/(endMonth-firstNewMonth)+1, 20)
	month = firstNewMonth + number/perMonth
	digits := 4
	if month >= fiveDigitMonth {
		digits = 5
	}
	return appendPadded(append(appendMonth(dst), '.'), number%perMonth+1, digits), month
}

func (g *generator) appendDOIs(dst []byte, rec record) []byte {
	r := random{state: ^g.layout.hash(rec.doiOf)}
	appendOne := func(dst []byte) []byte {
		dst = appendPadded(append(dst, "10."...), r.between(1000, 1200), 4)
		dst = g.words.names[r.below(200)].appendTo(append(dst, '/'))
		dst = appendPadded(append(dst, '.'), r.between(1, 99), 1)
		return appendPadded(append(dst, '.'), rec.doiOf, 7)
	}
	dst = appendOne(dst)
	if rec.severalDOIs {
		dst = appendOne(append(dst, ' '))
	}
	return dst
}

func (g *generator) appendComments(dst []byte) []byte {
	dst = append(appendPadded(dst, g.between(4, 40), 1), " pages"...)
	size := g.draw(&commentBytes)
	if size > 5 {
		dst = append(appendPadded(append(dst, ", "...), g.between(2, 15), 1), " figures"...)
	}
	if size > 20 {
		dst = g.appendProse(append(dst, ". "...), size-15, `\n  `)
	}
	if g.percent(12) {
		dst = append(g.term().appendTo(append(dst, `, \"`...)), `\"`...)
	}
	return dst
}

func (g *generator) appendJournalRef(dst []byte) []byte {
	for range g.between(1, 4) {
		dst = append(g.words.names[g.below(200)].appendTo(dst), ". "...)
	}
	dst = append(appendPadded(dst, g.between(1, 700), 1), ':')
	dst = append(appendPadded(dst, g.below(100_000), 6), ',')
	return appendPadded(dst, g.between(1992, 2025), 4)
}

func (g *generator) appendReportNumber(dst []byte) []byte {
	for range 2 {
		for range g.between(2, 6) {
			dst = append(dst, byte(g.between('A', 'Z')))
		}
		dst = append(dst, '-')
	}
	return appendPadded(dst, g.below(10_000), 4)
}

func (g *generator) appendCategories(dst []byte) []byte {
	i := g.below(len(categories))
	dst = append(dst, categories[i]...)
	for extra := 0; extra < 4 && g.percent(38); extra++ {
		i += g.between(1, 3)
		dst = append(append(dst, ' '), categories[i%len(categories)]...)
	}
	return dst
}

func (g *generator) appendAbstract(dst []byte, rec record) []byte {
	size := g.draw(&abstractBytes)
	if !rec.hasDOI {
		// These make up the average size of the whole snapshot.
		size += (abstractBytes[len(abstractBytes)-1] - size) / 8
	}
	dst = g.appendProse(append(dst, "  "...), size, `\n`)
	if rec.nullMarker {
		dst = append(dst, ` in \\N`...)
	}
	return append(dst, `.\n`...)
}

// appendVersions also returns the time of the last version.
func (g *generator) appendVersions(dst []byte, month int) ([]byte, time.Time) {
	const day = 24 * 60 * 60
	created := time.Date(1900, time.Month(month+1), 1, 0, 0, g.below(28*day), 0, time.UTC)
	for version := range g.draw(&versionCounts) {
		if version > 0 {
			dst = append(dst, ',')
			created = created.Add(time.Duration(g.below(200*day)) * time.Second)
		}
		dst = appendPadded(append(dst, `{"version":"v`...), version+1, 1)
		dst = created.AppendFormat(append(dst, `","created":"`...), "Mon, 2 Jan 2006 15:04:05")
		dst = append(dst, ` GMT"}`...)
	}
	return dst, created
}

// appendPadded appends n with leading zeros up to the given number of digits.
func appendPadded(dst []byte, n, digits int) []byte {
	for limit := 10; digits > 1; digits, limit = digits-1, limit*10 {
		if n < limit {
			dst = append(dst, '0')
		}
	}
	return strconv.AppendInt(dst, int64(n), 10)
}
