package bytemap

// mark fills m for a text whose length is a multiple of 32, and reports whether
// any byte has its top bit set. It needs only SSE2, which every amd64 has.
//
//go:noescape
func mark(m, text []byte, a, b byte) (high bool)
