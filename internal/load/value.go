package load

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/pkg/file"
)

// kind is what must be done to a text before the server reads it as a value.
type kind uint8

const (
	kindText    kind = iota // nothing
	kindCut                 // text that the server would cut to its limit, in bytes, without a word
	kindBounded             // text of a limited length
	kindJSON
	kindInteger
	kindNumber
	kindDate
	kindTimestamp
	kindTimestampTZ
	kindTime
	kindHoldsDates    // an array or a range of them
	kindHoldsDecimals // an array of numbers or times, or an interval, of a limited precision
	kindOther         // anything else whose text is never empty
)

const noLimit = 1 << 30

func (c *column) classify() {
	c.kind, c.limit = kindOther, noLimit
	precision := 6
	if c.Modifier >= 0 {
		precision = c.Modifier
	}
	const header = 4                                   // which Postgres counts in some modifiers
	scale := ((c.Modifier-header)&0x7ff ^ 1024) - 1024 // of a numeric: 11 bits, with a sign
	switch c.Base {
	case "int2", "int4", "int8":
		c.kind, c.limit = kindInteger, 0
	case "float4", "float8":
		c.kind = kindNumber
	case "money":
		c.kind, c.limit = kindNumber, 2
	case "numeric":
		if c.kind = kindNumber; c.Modifier >= 0 {
			c.limit = scale
		}
	case "date":
		c.kind = kindDate
	case "timestamp":
		c.kind, c.limit = kindTimestamp, precision
	case "timestamptz":
		c.kind, c.limit = kindTimestampTZ, precision
	case "time", "timetz":
		c.kind, c.limit = kindTime, precision
	case "json", "jsonb":
		c.kind = kindJSON
	case "varchar", "bpchar":
		if c.kind = kindText; c.Modifier >= 0 {
			c.kind, c.limit = kindBounded, c.Modifier-header
		}
	case "_date", "_timestamp", "_timestamptz", "daterange", "tsrange", "tstzrange", "datemultirange", "tsmultirange", "tstzmultirange":
		c.kind, c.limit = kindHoldsDates, precision
	case "_time", "_timetz":
		c.kind, c.limit = kindHoldsDecimals, precision
	case "interval", "_interval":
		c.kind, c.limit = kindHoldsDecimals, min(precision&0xffff, 6)
	case "_numeric":
		if c.Modifier >= 0 {
			c.kind, c.limit = kindHoldsDecimals, scale
		}
	case "name":
		c.kind, c.limit = kindCut, 63
	case "char":
		c.kind, c.limit = kindCut, 1
	default:
		if c.Base != "uuid" && strings.ContainsAny(c.Category, "SEUVZ") { // strings, enums, and types that we do not know
			c.kind = kindText
		}
	}
}

func errRounded(c *column) error {
	return fmt.Errorf("%s would lose a part of it; pass --round to allow that", c.Type)
}

// converter turns the values of files into texts that every server reads alike.
type converter struct {
	*Spec
	mark rune // the decimal mark, if it was named
}

func newConverter(spec *Spec) converter {
	return converter{spec, map[string]rune{"point": '.', "comma": ','}[spec.Decimal]}
}

// isPlain reports whether a text can go to the server as it is.
func (v *converter) isPlain(text []byte, c *column, commas bool) bool {
	if len(text) == 0 {
		return text == nil || c.kind <= kindBounded
	}
	switch c.kind {
	case kindInteger, kindNumber:
		return isPlainNumber(text, c, v.mayBeComma(commas))
	case kindDate, kindTimestamp, kindTimestampTZ:
		return isPlainMoment(text, c)
	case kindBounded:
		return len(text) <= c.limit || text[len(text)-1] != ' '
	case kindCut:
		return len(text) <= c.limit || v.Round || c.limit == 1 && len(text) == 4 && text[0] == '\\' // a byte in octal
	case kindTime, kindHoldsDates, kindHoldsDecimals:
		return false
	default:
		return true
	}
}

// mayBeComma reports whether that may be the decimal mark, in a column that has shown commas or not.
func (v *converter) mayBeComma(commas bool) bool { return commas && v.mark == 0 || v.mark == ',' }

func (v *converter) isNull(text []byte) bool {
	return text == nil || len(v.Nulls) > 0 && slices.ContainsFunc(v.Nulls, func(null string) bool { return null == string(text) })
}

// convert returns the text of a cell for its column, or nil for NULL. What it has
// to spell anew lies in scratch, which it extends.
func (v *converter) convert(ctx context.Context, scratch *[]byte, from *cell, c *column, commas bool) (text []byte, err error) {
	text, mark := from.Raw, v.mark
	switch {
	case !from.json:
		if v.isNull(text) || len(text) == 0 && c.kind > kindBounded { // as from a program that quotes every field
			return nil, nil
		}
	case c.kind == kindJSON || from.from.name == "$" && c.kind <= kindBounded:
		return text, nil
	case from.IsNull():
		return nil, nil
	case text[0] == '"':
		if text, err = unquote(ctx, from.Value); err != nil || v.isNull(text) {
			return nil, err
		}
	case text[0] == '[' && c.Category == "A":
		text, err = appendArray(ctx, nil, text, c.Element == "json" || c.Element == "jsonb")
	case text[0] == '{' && len(c.Fields) > 0:
		text, err = appendComposite(ctx, nil, text, c.Fields)
	default:
		mark, commas = '.', false
	}
	if err != nil || v.isPlain(text, c, commas) {
		return text, err
	}
	start, out := len(*scratch), []byte(nil)
	switch c.kind {
	case kindInteger, kindNumber:
		out, err = v.number(*scratch, text, c, mark, commas)
	case kindDate, kindTimestamp, kindTimestampTZ:
		out, err = v.moment(*scratch, text, c)
	case kindBounded:
		if utf8.RuneCount(text) > c.limit && !v.Round {
			err = errRounded(c)
		}
	case kindTime:
		if at := readClock(text); !v.Round && (at.decimals > c.limit || c.Base == "time" && at.valid && !isUTC(at.zone)) {
			err = errRounded(c)
		}
	case kindHoldsDates:
		if openDateInside.Match(text) {
			err = errors.New("the dates in an array or a range must be written as 2024-03-04")
		} else if !v.Round && losesInside(text, c) {
			err = errRounded(c)
		}
	case kindHoldsDecimals:
		if !v.Round && losesInside(text, c) {
			err = errRounded(c)
		}
	case kindCut:
		err = errRounded(c)
	default:
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %.60q", err, text)
	}
	if out == nil {
		return text, nil
	}
	*scratch = out
	return out[start:], nil
}

var (
	fractionInside = regexp.MustCompile(`\.(\d*[1-9])0*(?:\s*(?:[^\s\da-zA-Z]|[sSzZ]|$))`) // of a number or a second, not of a day
	timeInside     = regexp.MustCompile(`[ T][0:]*[1-9]\d?:|:[0.]*[1-9]`)
	offsetInside   = regexp.MustCompile(`:\d\d(?:\.\d+)?\s*[-+][0:]*[1-9]`)
)

// losesInside reports whether the server would round or cut a part of an array, a range or an interval.
func losesInside(text []byte, c *column) bool {
	for _, fraction := range fractionInside.FindAllSubmatch(text, -1) {
		if len(fraction[1]) > c.limit {
			return true
		}
	}
	switch c.Base {
	case "_date", "daterange", "datemultirange":
		return timeInside.Match(text)
	case "_timestamp", "tsrange", "tsmultirange", "_time":
		return offsetInside.Match(text)
	}
	return false
}

// unquote returns the characters of a JSON string.
func unquote(ctx context.Context, v file.Value) ([]byte, error) {
	text, err := v.Text(ctx)
	if err != nil || len(text) != len(v.Raw)-2 || bytes.IndexByte(text, '\\') < 0 {
		return text, err
	}
	// It did not come from EachMember, which alone knows of its escapes.
	_ = file.EachMember(slices.Concat([]byte(`{"":`), v.Raw, []byte("}")), func(_ []byte, member file.Value) { text, err = member.Text(ctx) })
	return text, err
}

// appendArray writes a JSON array as one of Postgres.
func appendArray(ctx context.Context, dst, array []byte, ofJSON bool) ([]byte, error) {
	var elements []json.RawMessage
	err := json.Unmarshal(array, &elements)
	dst = append(dst, '{')
	for i := 0; i < len(elements) && err == nil; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch element := elements[i]; {
		case element[0] == 'n':
			dst = append(dst, "NULL"...)
		case element[0] == '[' && !ofJSON:
			dst, err = appendArray(ctx, dst, element, false)
		default:
			dst, err = appendElement(ctx, dst, element, ofJSON)
		}
	}
	return append(dst, '}'), err
}

// appendComposite writes a JSON object as a row of the given fields.
func appendComposite(ctx context.Context, dst, object []byte, fields []string) ([]byte, error) {
	var members map[string]json.RawMessage
	err := json.Unmarshal(object, &members)
	dst = append(dst, '(')
	for i := 0; i < len(fields) && err == nil; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		if member := members[fields[i]]; member != nil && member[0] != 'n' {
			dst, err = appendElement(ctx, dst, member, false)
		}
		delete(members, fields[i])
	}
	if err == nil && len(members) > 0 {
		err = fmt.Errorf("it has members other than %s", listed(fields))
	}
	return append(dst, ')'), err
}

func appendElement(ctx context.Context, dst, element []byte, asJSON bool) (_ []byte, err error) {
	if element[0] == '"' && !asJSON {
		element, err = unquote(ctx, file.Value{Raw: element})
	}
	dst = append(dst, '"')
	for _, c := range element {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"'), err
}
