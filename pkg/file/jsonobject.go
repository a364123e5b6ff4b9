package file

import (
	"errors"
	"sync"
	"unicode/utf8"
)

// EachMember checks that doc is one valid JSON object in UTF-8, and then calls visit
// for each of its members, in order. It allocates nothing: name and value are
// parts of doc.
func EachMember(doc []byte, visit func(name []byte, value Value)) error {
	o := borrowObject()
	defer o.giveBack()
	if _, err := o.Read(doc); err != nil || visit == nil {
		return err
	}
	for i := range o.members {
		visit(o.Name(i), o.Value(i))
	}
	return nil
}

var spareObjects = sync.Pool{New: func() any { return new(Object) }}

func borrowObject() *Object { return spareObjects.Get().(*Object) } //nolint:errcheck // the pool holds nothing else

func (o *Object) giveBack() {
	o.doc = nil
	spareObjects.Put(o)
}

// Object is [EachMember] for many records, which tend to repeat their names: it
// expects those of the last one, and says when they differ. The zero value is ready.
type Object struct {
	scanner
	members []jsonMember
	layout  []byte
	whole   bool // the last record was read to its end
}

type jsonMember struct {
	start, end int // of the value
	escapes    escapes
	leadEnd    int    // in the layout, of the text between the value before and this one
	name       quoted // counted from the value's start
}

// Len is the number of members.
func (o *Object) Len() int { return len(o.members) }

// Value returns that of member i, counted from 0.
func (o *Object) Value(i int) Value {
	m := &o.members[i]
	return Value{o.doc[m.start:m.end:m.end], m.escapes}
}

// Plain returns the [Value.Text] of member i if that is a part of the record, and otherwise nil.
func (o *Object) Plain(i int) []byte {
	m := &o.members[i]
	switch first := o.doc[m.start]; {
	case first == '"' && m.escapes == noEscapes:
		return o.doc[m.start+1 : m.end-1]
	case first == '"' || first == 'n':
		return nil
	}
	return o.doc[m.start:m.end]
}

// Name returns that of member i, counted from 0.
func (o *Object) Name(i int) []byte {
	m := &o.members[i]
	name := o.doc[m.start+m.name.start : m.start+m.name.end]
	if m.name.escaped {
		if plain, err := appendUnescaped(nil, name); err == nil {
			return plain
		}
	}
	return name
}

// Layout is the record without its values, until the next is read. Records with one
// layout have the same names in the same order.
func (o *Object) Layout() []byte { return o.layout }

// Read checks that doc is one valid JSON object in UTF-8, and finds its members.
// same reports that the Read before it succeeded, and found the same layout.
func (o *Object) Read(doc []byte) (same bool, err error) {
	o.doc = doc
	ascii := o.marks.Fill(doc, '"', '\\')
	var end int
	start := o.space(0)
	if o.peek(start) == '{' {
		end, same = o.readMembers(start)
	} else {
		end = o.value(start, 0)
	}
	if end >= 0 {
		if end = o.space(end); end < len(doc) {
			end = o.fail(end, "the end of the record")
		}
	}
	switch same, o.whole = same && o.whole, false; {
	case end < 0:
		return false, o.err
	case !ascii && !utf8.Valid(doc):
		return false, errors.New("the record is not valid UTF-8")
	case doc[start] != '{':
		return false, errors.New("the record is valid JSON, but not an object")
	}
	o.whole = true
	return same, nil
}

func (o *Object) readMembers(i int) (end int, same bool) {
	doc, known, led := o.doc, 0, 0
	for ; known < len(o.members); known++ {
		m := &o.members[known]
		start := i + m.leadEnd - led
		if start >= len(doc) || !sameBytes(doc[i:start], o.layout[led:m.leadEnd]) || doc[start] <= ' ' {
			break
		}
		if i = o.value(start, 1); i < 0 {
			return -1, false
		}
		m.start, m.end, m.escapes, led = start, i, o.escapes, m.leadEnd
	}
	same = known == len(o.members)
	for o.members, o.layout = o.members[:known], o.layout[:led]; ; same = false {
		name, start := o.lead(i, len(o.members) == 0)
		if name.end == 0 {
			return start, same
		}
		end := o.value(start, 1)
		if end < 0 {
			return -1, false
		}
		name.start, name.end = name.start-start, name.end-start
		o.layout = append(o.layout, doc[i:start]...)
		o.members, i = append(o.members, jsonMember{start, end, o.escapes, len(o.layout), name}), end
	}
}

// sameBytes is bytes.Equal for two of one length, with no call for the usual length of a name.
func sameBytes(a, b []byte) bool {
	if last := len(a) - 8; uint(last) <= 8 && len(b) == len(a) {
		return [8]byte(a) == [8]byte(b) && [8]byte(a[last:]) == [8]byte(b[last:])
	}
	return string(a) == string(b)
}
