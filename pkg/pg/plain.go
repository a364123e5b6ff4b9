package pg

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

const noLimit = 1 << 30

// appendPlain appends text as a field of COPY's binary format. It takes only the
// forms that every server reads alike, whatever its settings; for the rest, valid
// or not, ok is false and the server must be given the text. Lengths, precisions
// and domain constraints are the server's to apply in both formats.
//
// Nor does it take more than limit digits after a point, or bytes of a varchar or char.
func appendPlain(dst []byte, oid uint32, text string, limit int) (_ []byte, ok bool) {
	switch oid {
	case pgtype.TextOID:
		return append(appendLength(dst, len(text)), text...), true
	case pgtype.VarcharOID, pgtype.BPCharOID:
		return append(appendLength(dst, len(text)), text...), len(text) <= limit
	case pgtype.JSONOID:
		return append(appendLength(dst, len(text)), text...), text != ""
	case pgtype.JSONBOID:
		const version = 1
		return append(append(appendLength(dst, 1+len(text)), version), text...), text != ""
	case pgtype.Int8OID, pgtype.Int4OID, pgtype.Int2OID:
		if n, ok := plainInteger(text); ok {
			return appendInteger(dst, oid, n)
		}
	case pgtype.Float8OID:
		f, ok := plainFloat(text, 64, limit)
		return append8(dst, math.Float64bits(f)), ok
	case pgtype.Float4OID:
		f, ok := plainFloat(text, 32, limit)
		return append4(dst, math.Float32bits(float32(f))), ok
	case pgtype.NumericOID:
		return appendNumeric(dst, text, limit)
	case pgtype.BoolOID:
		if text != "" {
			truth := truths[text[0]]
			return append(appendLength(dst, 1), truth&1), truth != 0 && (len(text) == 1 || isBooleanWord(text))
		}
	case pgtype.DateOID:
		days, ok := plainDate(text)
		return append4(dst, uint32(days)), ok
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		micros, ok := plainTimestamp(text, oid == pgtype.TimestamptzOID, limit)
		return append8(dst, uint64(micros)), ok
	case pgtype.UUIDOID:
		return appendUUID(dst, text)
	}
	return dst, false
}

func appendLength(dst []byte, n int) []byte { return binary.BigEndian.AppendUint32(dst, uint32(n)) }
func append4(dst []byte, v uint32) []byte   { return binary.BigEndian.AppendUint64(dst, 4<<32|uint64(v)) }
func append8(dst []byte, v uint64) []byte {
	return binary.BigEndian.AppendUint64(appendLength(dst, 8), v)
}

// appendInteger appends n if oid is an integer type that can hold it.
func appendInteger(dst []byte, oid uint32, n int64) (_ []byte, ok bool) {
	switch {
	case oid == pgtype.Int8OID:
		return append8(dst, uint64(n)), true
	case oid == pgtype.Int4OID && n == int64(int32(n)):
		return append4(dst, uint32(n)), true
	case oid == pgtype.Int2OID && n == int64(int16(n)):
		return append(dst, 0, 0, 0, 2, byte(n>>8), byte(n)), true
	}
	return dst, false
}

// truths is odd for the first letters of what is true, and even for the others'. A
// table spares the processor a guess that it would often get wrong.
var truths = [256]byte{'t': 1, 'T': 1, 'y': 1, 'Y': 1, '1': 1, 'f': 2, 'F': 2, 'n': 2, 'N': 2, '0': 2}

func isBooleanWord(text string) bool {
	switch text {
	case "true", "True", "TRUE", "yes", "Yes", "YES", "false", "False", "FALSE", "no", "No", "NO":
		return true
	}
	return false
}

// nibbles holds each hex digit's value, and 0xff for any other byte.
var nibbles = func() (table [256]byte) {
	for c := range table {
		table[c] = byte(max(strings.IndexByte("0123456789abcdef", byte(c)), strings.IndexByte("0123456789ABCDEF", byte(c))))
	}
	return table
}()

func appendUUID(dst []byte, text string) (_ []byte, ok bool) {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return dst, false
	}
	var id [16]byte
	var seen byte
	for i, at := range [16]uint8{0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34} {
		high, low := nibbles[text[at]], nibbles[text[at+1]]
		id[i], seen = high<<4|low, seen|high|low
	}
	return append(appendLength(dst, 16), id[:]...), seen < 16
}
