package bytemap

import (
	"bytes"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMarkAgreesWithItsPortableTwin(t *testing.T) {
	t.Parallel()
	text := make([]byte, 1+256)
	for i := range text {
		text[i] = byte(i)
	}
	for a := range 256 {
		for _, b := range []byte{0, '"', 0x7f, 0x80, 0xff} {
			for _, part := range [][]byte{nil, text[:128], text[1:129], text[1:]} {
				got, want := make([]byte, 40), make([]byte, 40)
				if mark(got, part, byte(a), b) != markPortable(want, part, byte(a), b) || !bytes.Equal(got, want) {
					t.Fatalf("marking %#x and %#x in %d bytes gives %x, want %x", a, b, len(part), got, want)
				}
			}
		}
	}
}

func TestNextFindsEveryMarkedByte(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	var m Map // reused, as stale marks must not show
	for range 2000 {
		text := bytes.Repeat([]byte{'x'}, random.IntN(300))
		for range min(random.IntN(6), len(text)) {
			text[random.IntN(len(text))] = "\",\x00\x1f \x7f\x80\xa2"[random.IntN(8)]
		}
		if ascii := m.Fill(text, '"', ','); ascii == slices.ContainsFunc(text, func(c byte) bool { return c >= 0x80 }) {
			t.Fatalf("Fill(%q) = %v", text, ascii)
		}
		for i, want := len(text), len(text); i >= 0; i-- {
			if i < len(text) && (text[i] == '"' || text[i] == ',' || text[i] < ' ') {
				want = i
			}
			if got := m.Next(i); got != want {
				t.Fatalf("Next(%d) in %q = %d, want %d", i, text, got, want)
			}
			if got := m.From(i); min(bits.TrailingZeros64(got), Span) != min(want-i, Span) || got>>Span != 0 {
				t.Fatalf("From(%d) in %q = %b, want the first at %d", i, text, got, want-i)
			}
		}
	}
}

func TestDigitsAgreesWithALoop(t *testing.T) {
	t.Parallel()
	const digits = "98765432100123456789012"
	for length := range len(digits) {
		for c := range 256 {
			for _, rest := range []string{"", "7", "\xff1234567"} {
				text, want, count := digits[:length]+string([]byte{byte(c)})+rest, uint64(5), 0
				for ; count < len(text) && text[count]-'0' <= 9; count++ {
					want = 10*want + uint64(text[count]-'0')
				}
				if got, n := Digits(5, text); got != want || n != count {
					t.Fatalf("Digits(5, %q) = %d, %d; want %d, %d", text, got, n, want, count)
				}
			}
		}
	}
}
