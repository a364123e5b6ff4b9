package export

import (
	"bytes"

	"github.com/jackc/pgx/v5/pgtype"
)

func (e *encoder) layOutJSON(columns []column) {
	before := "{"
	for _, c := range columns {
		name, value := string(appendString(nil, []byte(c.Name))), jsonPrinter(c)
		if isJSON(c.OID) {
			value = e.notingNull(name, value)
		}
		e.fields, before = append(e.fields, newField(before+name+":", "null", value)), ","
	}
	e.end = newLiteral("}\n")
}

// jsonPrinter writes a value much as row_to_json does, except where that would lose something.
func jsonPrinter(c column) printer {
	switch plain := printers[c.OID]; {
	case isJSON(c.OID):
		return appendOneLine
	case c.OID == pgtype.TimestampOID:
		return quoted(timestamps('T', ""))
	case c.OID == pgtype.TimestamptzOID:
		return quoted(timestamps('T', "+00:00"))
	case isInteger(c.OID):
		return nil
	case plain != nil && isNumber(c.OID):
		return numbers(plain)
	case plain != nil:
		return quoted(plain)
	case c.Element != 0 && !isJSON(c.Element):
		return arrays(fromText(c.Element))
	}
	return fromText(c.OID)
}

func (e *encoder) notingNull(name string, document printer) printer {
	return func(dst, value []byte) []byte {
		if string(bytes.TrimSpace(value)) == "null" {
			e.jsonNulls = append(append(e.jsonNulls, ','), name...)
		}
		return document(dst, value)
	}
}

// appendJSONNulls adds the member by which a load tells JSON's null from SQL's.
func (e *encoder) appendJSONNulls(dst []byte) []byte {
	dst = append(append(dst, `,"$json_null":[`...), e.jsonNulls[1:]...)
	e.jsonNulls = e.jsonNulls[:0]
	return append(dst, ']')
}

func isJSON(oid uint32) bool { return oid == pgtype.JSONOID || oid == pgtype.JSONBOID }

func isInteger(oid uint32) bool {
	return oid == pgtype.Int2OID || oid == pgtype.Int4OID || oid == pgtype.Int8OID
}

func isNumber(oid uint32) bool {
	return isInteger(oid) || oid == pgtype.Float4OID || oid == pgtype.Float8OID || oid == pgtype.NumericOID
}

// truths is indexed by a bit in which f and t differ, as a branch would be hard to predict.
var truths = [2]literal{newLiteral("false"), newLiteral("true")}

// fromText returns the printer of a type's values as the server prints them.
func fromText(oid uint32) printer {
	switch {
	case oid == pgtype.BoolOID:
		return func(dst, value []byte) []byte {
			return truths[value[0]>>4&1].append(dst)
		}
	case isNumber(oid):
		return numbers(func(dst, value []byte) []byte { return append(dst, value...) })
	}
	return appendString
}

func quoted(plain printer) printer {
	return func(dst, value []byte) []byte { return append(plain(append(dst, '"'), value), '"') }
}

// numbers makes strings of NaN and Infinity, for which JSON has no number.
func numbers(plain printer) printer {
	return func(dst, value []byte) []byte {
		if text := plain(dst, value); text[len(text)-1] <= '9' {
			return text
		}
		return append(plain(append(dst, '"'), value), '"')
	}
}

// appendOneLine copies JSON, in which a line end can only be white space.
func appendOneLine(dst, value []byte) []byte {
	start := len(dst)
	dst = append(dst, value...)
	for _, lineEnd := range []byte("\n\r") {
		rest := dst[start:]
		for i := bytes.IndexByte(rest, lineEnd); i >= 0; i = bytes.IndexByte(rest, lineEnd) {
			rest[i], rest = ' ', rest[i+1:]
		}
	}
	return dst
}

// escapes holds the letter that follows the backslash, for each byte that needs one.
var escapes = func() (table [256]byte) {
	for c := range ' ' {
		table[c] = 'u'
	}
	table['"'], table['\\'], table['\b'], table['\f'], table['\n'], table['\r'], table['\t'] = '"', '\\', 'b', 'f', 'n', 'r', 't'
	return table
}()

// needsNoEscape looks at eight bytes at a time, and so cannot vouch for fewer.
func needsNoEscape(text []byte) bool {
	if len(text) < 8 {
		return false
	}
	below := func(word, limit uint64) uint64 { return (word - limit*eachByte) &^ word & (0x80 * eachByte) }
	for at := 0; at < len(text); at += 8 {
		word := words.Uint64(text[min(at, len(text)-8):])
		if below(word, ' ')|below(word^'"'*eachByte, 1)|below(word^'\\'*eachByte, 1) != 0 {
			return false
		}
	}
	return true
}

// appendString trusts the server to have sent UTF-8.
func appendString(dst, text []byte) []byte {
	const digits = "0123456789abcdef"
	if dst = append(dst, '"'); needsNoEscape(text) {
		return append(append(dst, text...), '"')
	}
	start := 0
	for i, c := range text {
		letter := escapes[c]
		if letter == 0 {
			continue
		}
		dst, start = append(append(dst, text[start:i]...), '\\', letter), i+1
		if letter == 'u' {
			dst = append(dst, '0', '0', digits[c>>4], digits[c&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}

// arrays makes JSON arrays of literals such as {{1,NULL},{"a b",c}}. One that
// begins with its bounds, which JSON could not keep, becomes a string.
func arrays(element printer) printer {
	var text []byte
	return func(dst, literal []byte) []byte {
		if literal[0] != '{' {
			return appendString(dst, literal)
		}
		for i := 0; i < len(literal); i++ {
			switch literal[i] {
			case '{':
				dst = append(dst, '[')
			case '}':
				dst = append(dst, ']')
			case ',':
				dst = append(dst, ',')
			case '"':
				for text, i = text[:0], i+1; literal[i] != '"'; i++ {
					if literal[i] == '\\' {
						i++
					}
					text = append(text, literal[i])
				}
				dst = element(dst, text)
			default:
				bare := literal[i : i+bytes.IndexAny(literal[i:], ",}")]
				if i += len(bare) - 1; string(bare) == "NULL" {
					dst = append(dst, "null"...)
				} else {
					dst = element(dst, bare)
				}
			}
		}
		return dst
	}
}
