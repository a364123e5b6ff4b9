package file

import (
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"strconv"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func TestPackedBytesDependOnContentAlone(t *testing.T) {
	t.Parallel()
	var text []byte
	for i := 0; len(text) < 4*memberSize+1; i++ {
		text = append(strconv.AppendInt(text, int64(i/1000), 10), ",row\n"...)
	}
	for packing, open := range map[string]func(io.Reader) (io.Reader, error){
		".gz":  func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
		".zst": func(r io.Reader) (io.Reader, error) { return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) },
	} {
		first := map[int][]byte{}
		for cores, piece := range map[int]int{1: 4099, 2: len(text)} {
			p, err := newPacker(packing, cores)
			if err != nil {
				t.Fatal(err)
			}
			for _, size := range []int{len(text), 0, memberSize, 1} {
				var packed bytes.Buffer
				err := p.pack(&packed, func(w io.Writer) (err error) {
					for b := range slices.Chunk(text[:size], piece) {
						_, err = w.Write(b)
					}
					return err
				})
				if first[size] == nil {
					first[size] = packed.Bytes()
				}
				if err != nil || !bytes.Equal(packed.Bytes(), first[size]) {
					t.Fatalf("%s of %d bytes differs with the number of cores (error: %v)", packing, size, err)
				}
				plain, err := open(bytes.NewReader(packed.Bytes()))
				if err != nil {
					t.Fatal(err)
				}
				if got, err := io.ReadAll(plain); err != nil || !bytes.Equal(got, text[:size]) {
					t.Errorf("%s of %d bytes unpacks to %d (error: %v)", packing, size, len(got), err)
				}
			}
		}
	}
}
