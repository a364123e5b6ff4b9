package export

import (
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/pkg/file"
)

// A printer appends the text of a value that is not NULL.
type printer func(dst, value []byte) []byte

// encoder turns rows into lines.
type encoder struct {
	header  string
	formats []int16 // in which each column is fetched
	fields  []field
	end     literal
	// jsonNulls is the names of the columns that hold JSON's own null in this row, each after a comma.
	jsonNulls []byte
}

type field struct {
	before literal // all that stands between the value and the one before it
	null   literal // the same, and then what stands for NULL
	print  printer // nil if the server's text is right as it is
}

func newField(before, null string, value printer) field {
	return field{before: newLiteral(before), null: newLiteral(before + null), print: value}
}

func newEncoder(spec Spec, columns []column) *encoder {
	e := &encoder{formats: make([]int16, len(columns))}
	for i, c := range columns {
		if printers[c.OID] != nil {
			e.formats[i] = pgtype.BinaryFormatCode
		}
	}
	switch spec.format() {
	case formatJSONLines:
		e.layOutJSON(columns)
	case formatTSV:
		e.layOutCSV(columns, file.CSVEncoder{Delimiter: '\t', Spreadsheet: spec.Spreadsheet})
	case formatCSV:
		e.layOutCSV(columns, file.CSVEncoder{Delimiter: ',', Spreadsheet: spec.Spreadsheet})
	}
	return e
}

func (e *encoder) appendRow(dst []byte, values row) []byte {
	fields, at := e.fields, 0
	for i := range fields {
		f, size := &fields[i], int(int32(wire.Uint32(values[at:at+4])))
		if at += 4; size < 0 {
			dst = f.null.append(dst)
			continue
		}
		switch dst = f.before.append(dst); {
		case f.print != nil:
			dst = f.print(dst, values[at:at+size])
		case size <= len(short{}) && at+len(short{}) <= len(values):
			dst = appendShort(dst, (*short)(values[at:]), size)
		default:
			dst = append(dst, values[at:at+size]...)
		}
		at += size
	}
	if len(e.jsonNulls) > 0 {
		dst = e.appendJSONNulls(dst)
	}
	return e.end.append(dst)
}
