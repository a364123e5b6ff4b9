package file

import (
	"bytes"
	"context"
	"errors"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/pkg/step"
)

// Value is a JSON value from [EachMember]. The zero Value stands for a member
// that is missing.
type Value struct {
	Raw     []byte // as it was written
	escapes escapes
}

// escapes is what the scanner saw in a string, so that nobody need look again.
type escapes uint8

const (
	noEscapes escapes = iota
	someEscapes
	unicodeEscapes
)

// IsNull reports whether v is null or missing.
func (v Value) IsNull() bool { return len(v.Raw) == 0 || v.Raw[0] == 'n' }

// Text returns what Postgres's ->> operator would: a string's characters, nil for
// null, and any other value as it was written. The result is a part of v or lies
// in chunk memory. Like Postgres, it fails on \u0000 and on half a surrogate pair.
func (v Value) Text(ctx context.Context) ([]byte, error) {
	switch {
	case v.IsNull():
		return nil, nil
	case v.Raw[0] != '"':
		return v.Raw, nil
	}
	inner := v.Raw[1 : len(v.Raw)-1]
	if v.escapes == noEscapes {
		return inner, nil
	}
	return appendUnescaped(step.Buffer(ctx, len(inner)), inner)
}

// CheckText returns the error that Text would, at a fraction of its cost.
func (v Value) CheckText(ctx context.Context) error {
	if v.escapes&unicodeEscapes == 0 {
		return nil
	}
	_, err := v.Text(ctx)
	return err
}

// unescapes gives the byte for each one-letter escape.
var unescapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// appendUnescaped decodes the inside of a string that the scanner has accepted.
func appendUnescaped(dst, inner []byte) ([]byte, error) {
	for {
		at := bytes.IndexByte(inner, '\\')
		if at < 0 {
			return append(dst, inner...), nil
		}
		dst, inner = append(dst, inner[:at]...), inner[at:]
		if inner[1] != 'u' {
			dst, inner = append(dst, unescapes[inner[1]]), inner[2:]
			continue
		}
		r := hexRune(inner)
		inner = inner[6:]
		if r == 0 {
			return nil, errors.New(`it holds \u0000, which Postgres cannot store as text`)
		}
		if utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, hexRune(inner)); r == utf8.RuneError {
				return nil, errors.New("it holds half of a UTF-16 surrogate pair, which is no character")
			}
			inner = inner[6:]
		}
		dst = utf8.AppendRune(dst, r)
	}
}

// hexRune reads the \uXXXX that b begins with, or returns 0 if it does not.
func hexRune(b []byte) rune {
	if !bytes.HasPrefix(b, []byte(`\u`)) {
		return 0
	}
	return hexValue(b[2])<<12 | hexValue(b[3])<<8 | hexValue(b[4])<<4 | hexValue(b[5])
}

func hexValue(c byte) rune {
	switch {
	case isDigit(c):
		return rune(c - '0')
	case (c|0x20)-'a' < 6:
		return rune((c|0x20)-'a') + 10
	}
	return -1
}
