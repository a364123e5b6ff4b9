package source

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"
)

func TestPrefetcherGivesEveryByteBeforeTheError(t *testing.T) {
	t.Parallel()
	data := make([]byte, prefetchAfter+3*prefetchBlock+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, size := range []int{0, prefetchAfter - 1, prefetchAfter, prefetchAfter + 1, prefetchAfter + 2*prefetchBlock, len(data)} {
		for _, end := range []error{io.EOF, io.ErrUnexpectedEOF} {
			p := &prefetcher{from: iotest.DataErrReader(io.MultiReader(bytes.NewReader(data[:size]), iotest.ErrReader(end)))}
			var got bytes.Buffer
			var err error
			for buf := make([]byte, 4096); err == nil; {
				var n int
				n, err = p.Read(buf)
				got.Write(buf[:n])
			}
			if !bytes.Equal(got.Bytes(), data[:size]) || !errors.Is(err, end) {
				t.Errorf("%d bytes and then %v: got %d bytes, and %v", size, end, got.Len(), err)
			}
		}
	}
}
