package pg

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// A scanShortcut stores what pgx would make of a value's text, in a fraction of the
// time. If it reports false it has stored nothing, and leaves the value to pgx.
type scanShortcut func(text []byte) bool

// shortcutTo returns the one from a column's type to a pointer, or nil if there is none.
func shortcutTo(target any, oid uint32, types *pgtype.Map) scanShortcut {
	known, ok := types.TypeForOID(oid)
	if !ok {
		return nil
	}
	switch codec := known.Codec.(type) {
	case pgtype.Int2Codec, pgtype.Int4Codec, pgtype.Int8Codec:
		switch target.(type) {
		case *int, **int:
			return storing(target, integer[int])
		case *int32, **int32:
			return storing(target, integer[int32])
		}
		return storing(target, plainInteger)
	case pgtype.Float8Codec, pgtype.NumericCodec:
		return storing(target, func(text string) (float64, bool) { return plainFloat(text, 64, math.MaxInt) })
	case pgtype.BoolCodec:
		return storing(target, func(text string) (bool, bool) { return text == "t", true })
	case pgtype.TextCodec:
		return storing(target, func(text string) (string, bool) { return strings.Clone(text), true })
	case pgtype.DateCodec:
		return storing(target, moments(false, time.UTC))
	case *pgtype.TimestampCodec:
		if codec.ScanLocation == nil {
			return storing(target, moments(false, time.UTC))
		}
	case *pgtype.TimestamptzCodec:
		return storing(target, moments(true, cmp.Or(codec.ScanLocation, time.Local)))
	}
	return nil
}

// storing returns nil unless target points to a T, or to a pointer to one. parse must not keep its text.
func storing[T any](target any, parse func(text string) (T, bool)) scanShortcut {
	switch field := target.(type) {
	case *T:
		return func(text []byte) bool {
			value, ok := parse(view(text))
			if ok {
				*field = value
			}
			return ok
		}
	case **T:
		return func(text []byte) bool {
			value, ok := parse(view(text))
			if ok {
				*field = new(value)
			}
			return ok
		}
	}
	return nil
}

func integer[T int | int32](text string) (T, bool) {
	n, ok := plainInteger(text)
	return T(n), ok && int64(T(n)) == n
}

func moments(zoned bool, place *time.Location) func(string) (time.Time, bool) {
	return func(text string) (time.Time, bool) {
		micros, ok := plainTimestamp(text, zoned, math.MaxInt)
		return time.UnixMicro(micros + postgresEpoch*1e6).In(place), ok
	}
}
