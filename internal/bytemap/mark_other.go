//go:build !amd64

package bytemap

func mark(m, text []byte, a, b byte) (high bool) { return markPortable(m, text, a, b) }
