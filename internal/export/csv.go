package export

import (
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/pkg/file"
)

func (e *encoder) layOutCSV(columns []column, csv file.CSVEncoder) {
	e.header = string(csv.AppendHeader(nil, each(columns, func(c column) string { return c.Name })))
	before := ""
	for _, c := range columns {
		e.fields, before = append(e.fields, newField(before, "", csvPrinter(c, csv, len(columns)))), string(csv.Delimiter)
	}
	e.end = newLiteral(string(csv.AppendRow(nil, nil)))
}

func csvPrinter(c column, csv file.CSVEncoder, columns int) printer {
	quote := func(dst, value []byte) []byte { return csv.AppendField(dst, value, columns) }
	plain := printers[c.OID]
	switch {
	case c.OID == pgtype.BoolOID, isInteger(c.OID), c.OID == pgtype.NumericOID && !csv.Spreadsheet:
		return nil
	case plain == nil:
		return quote
	case !csv.Spreadsheet:
		return plain // nothing that these print needs quotes
	}
	var text []byte
	return func(dst, value []byte) []byte { // -Infinity would be a formula
		text = plain(text[:0], value)
		return quote(dst, text)
	}
}
