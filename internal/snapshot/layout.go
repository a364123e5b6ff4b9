package snapshot

// How often the real snapshot shows each quirk.
const (
	repeatedIDs        = 36
	repeatedIDDistance = 50_000
	oldStylePercent    = 15

	repeatedDOIEvery   = 1201
	severalDOIsEvery   = 367
	nullSubmitterEvery = 151
	nullMarkerEvery    = 809
	collaborationEvery = 4001
)

// layout decides where the quirks fall. It is a pure function of the line
// number, so a record can be repeated far later without being remembered.
type layout struct {
	seed    uint64
	records int // an estimate when the size is given in bytes
}

// record is everything about a line that depends on its place in the file.
type record struct {
	number  int    // decides the id
	content uint64 // seeds the text

	hasDOI      bool
	doiOf       int // the record whose DOI this one carries, usually itself
	severalDOIs bool

	nullSubmitter bool
	nullMarker    bool // the abstract holds \N, which is NULL to COPY's text format
	collaboration bool // hundreds or thousands of authors
}

// recordAt returns the record on a line, counted from zero.
func (l layout) recordAt(line int) record {
	distance := min(repeatedIDDistance, l.records/3)
	spacing := max((l.records-distance)/repeatedIDs, min(150, l.records/4), 2)
	earlier := line - distance
	if distance == 0 || earlier < 0 || earlier%spacing != spacing/2 {
		return l.original(line)
	}
	rec := l.recordAt(earlier)
	if revised := earlier/spacing%2 == 1; revised {
		rec.content = l.hash(line)
	}
	return rec
}

func (l layout) original(number int) record {
	rec := record{
		number:        number,
		content:       l.hash(number),
		doiOf:         number,
		severalDOIs:   l.rare(number, severalDOIsEvery, 1),
		nullSubmitter: l.rare(number, nullSubmitterEvery, 2),
		nullMarker:    l.rare(number, nullMarkerEvery, 3),
		collaboration: l.rare(number, collaborationEvery, 4),
	}
	// The quirks that matter to a stored row must not be filtered out.
	rec.hasDOI = rec.content&1 == 0 || rec.severalDOIs || rec.nullMarker || rec.collaboration
	if l.rare(number, repeatedDOIEvery, 5) {
		for line := number / 2; line > 0; line-- {
			if other := l.recordAt(line); other.hasDOI && !other.severalDOIs {
				rec.hasDOI, rec.doiOf = true, other.doiOf
				break
			}
		}
	}
	return rec
}

// rare picks one record in every so many, and at least two in a small file.
// The phase, from 1 to 5, keeps the quirks on different records.
func (l layout) rare(number, every, phase int) bool {
	period := min(every, max(l.records/2, 7))
	return number%period == period*phase/7
}

// firstOldStyle is where the ids change from 0704.0010 to hep-th/9901001.
func (l layout) firstOldStyle() int {
	return l.records - l.records*oldStylePercent/100
}

func (l layout) hash(number int) uint64 {
	mixed := random{state: l.seed}
	mixed.state = mixed.next() ^ uint64(number)
	return mixed.next()
}
