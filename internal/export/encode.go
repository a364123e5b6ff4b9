package export

import (
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/pkg/file"
)

// A printer appends the text of a value that is not NULL.
type printer func(dst, value []byte) []byte

// encoder turns rows, as the server sends them, into lines.
type encoder struct {
	header  string
	formats []int16 // in which each column is fetched
	fields  []field
	open    *literal
	close   *literal
	between byte

	documents []document // of JSON Lines
}

type field struct {
	label *literal // goes before the value
	print printer
	null  string
}

func newEncoder(spec Spec, columns []column) *encoder {
	e := &encoder{formats: make([]int16, len(columns))}
	for i, c := range columns {
		if printers[c.OID] != nil {
			e.formats[i] = pgtype.BinaryFormatCode
		}
	}
	if spec.format() == formatJSONLines {
		e.fields, e.open, e.between, e.close = each(columns, jsonField), newLiteral("{"), ',', newLiteral("}\n")
		e.documents = documentsOf(columns)
		return e
	}
	csv := file.CSVEncoder{Delimiter: ',', Spreadsheet: spec.Spreadsheet}
	if spec.format() == formatTSV {
		csv.Delimiter = '\t'
	}
	e.header = string(csv.AppendHeader(nil, each(columns, func(c column) string { return c.Name })))
	e.open, e.between, e.close = newLiteral(""), csv.Delimiter, newLiteral(string(csv.AppendRow(nil, nil)))
	quote := func(dst, value []byte) []byte { return csv.AppendField(dst, value, len(columns)) }
	e.fields = each(columns, func(c column) field {
		plain := printers[c.OID]
		switch {
		case plain == nil:
			return field{print: quote}
		case !spec.Spreadsheet:
			return field{print: plain} // nothing that these print needs quotes
		}
		var text []byte
		return field{print: func(dst, value []byte) []byte { // -Infinity would be a formula
			text = plain(text[:0], value)
			return quote(dst, text)
		}}
	})
	return e
}

func (e *encoder) appendRow(dst []byte, values [][]byte) []byte {
	dst = e.open.append(dst)
	for i, value := range values {
		f := &e.fields[i]
		if i > 0 {
			dst = append(dst, e.between)
		}
		if f.label != nil {
			dst = f.label.append(dst)
		}
		if value == nil {
			dst = append(dst, f.null...)
		} else {
			dst = f.print(dst, value)
		}
	}
	if e.documents != nil {
		dst = appendJSONNulls(dst, e.documents, values)
	}
	return e.close.append(dst)
}
