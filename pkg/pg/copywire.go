package pg

import (
	"encoding/binary"

	"github.com/windrow-batch/windrow/internal/flow"
)

// wire is a chunk as protocol messages, ready for the socket: for each COPY, its
// CopyData messages and a CopyDone. pgx's CopyFrom would copy all of it once more,
// and wait for the server between one COPY and the next.
type wire struct {
	buf     []byte
	splices []splice // rows that belong between the bytes of buf
	spliced int      // their size
	sql     []byte   // a statement for each COPY
	starts  []int    // the index of each one's first row

	statement string // of a COPY in the text format
	after     string // further statements, to follow each COPY
	most      int    // rows in a COPY

	// Of the last COPY:
	open   bool
	isText bool
	opened int   // where it begins in buf
	frame  place // of its last CopyData message
}

// splice is a run of rows that stay where they are until they are sent.
type splice struct {
	at   int // in buf
	rows []Encoded
}

// place is where something begins in buf, and in all that is sent.
type place struct{ index, offset int }

func (w *wire) here() place { return place{len(w.buf), len(w.buf) + w.spliced} }

func (w *wire) bytesSince(p place) int { return len(w.buf) + w.spliced - p.offset }

// frameBytes is about how long a message grows; the server holds one at a time.
const frameBytes = 60 << 10

func (w *wire) reset() {
	w.open, w.after = false, ""
	w.buf, w.splices, w.spliced, w.sql, w.starts = w.buf[:0], w.splices[:0], 0, w.sql[:0], w.starts[:0]
}

// beginRow leaves buf ready for row i, in either format. It may be called again for a
// row whose bytes have been taken back.
func (w *wire) beginRow(i int, asText bool) {
	switch last := len(w.starts) - 1; {
	case !w.open:
	case w.starts[last] == i:
		w.buf, w.starts = w.buf[:w.opened], w.starts[:last]
	case asText != w.isText || i-w.starts[last] >= w.most:
		w.endCopy()
	case w.bytesSince(w.frame) >= frameBytes:
		w.closeFrame()
		w.openFrame()
		return
	default:
		return
	}
	w.starts, w.open, w.opened, w.isText = append(w.starts, i), true, len(w.buf), asText
	if w.openFrame(); !asText {
		w.buf = append(w.buf, "PGCOPY\n\xff\r\n\x00"+"\x00\x00\x00\x00"+"\x00\x00\x00\x00"...)
	}
}

// splice puts rows[from:to] on the wire without copying them yet.
func (w *wire) splice(rows []Encoded, from, to int) {
	for i, number := from, from; i < to; i, number = i+1, number+int(rows[i].rows) {
		if w.beginRow(number, rows[i].isText); i == from || w.splices[len(w.splices)-1].at != len(w.buf) {
			w.splices = append(w.splices, splice{len(w.buf), rows[i:i]})
		}
		last := &w.splices[len(w.splices)-1]
		last.rows, w.spliced = last.rows[:len(last.rows)+1], w.spliced+int(rows[i].size)
	}
}

func (w *wire) openFrame() {
	w.frame = w.here()
	w.buf = append(w.buf, 'd', 0, 0, 0, 0)
}

func (w *wire) closeFrame() {
	binary.BigEndian.PutUint32(w.buf[w.frame.index+1:], uint32(w.bytesSince(w.frame)-1))
}

// endCopy ends the open COPY, if there is one.
func (w *wire) endCopy() {
	if !w.open {
		return
	}
	w.open = false
	w.sql = append(append(w.sql, flow.ReadyCopy...), w.statement...)
	if !w.isText {
		w.buf, w.sql = append(w.buf, 0xff, 0xff), append(w.sql, " (FORMAT binary)"...)
	}
	w.closeFrame()
	w.buf, w.sql = append(w.buf, 'c', 0, 0, 0, 4), append(append(w.sql, ';'), w.after...)
}
