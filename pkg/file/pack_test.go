package file

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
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
			p := newPacker(packing, cores)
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

func TestPackerWorksHardOnlyWhereThatPays(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	vocabulary := make([]string, 5000)
	for i := range vocabulary {
		vocabulary[i] = strconv.FormatUint(random.Uint64()>>(24+random.IntN(30)), 36) + " "
	}
	var numbers, prose []byte
	for len(numbers) < memberSize {
		numbers = fmt.Appendf(numbers, "%d,%x,2024-01-%02d\n", len(numbers), random.Int64(), 1+random.IntN(31))
	}
	for common := rand.NewZipf(random, 1.1, 1, uint64(len(vocabulary)-1)); len(prose) < memberSize; {
		prose = append(prose, vocabulary[common.Uint64()]...)
	}
	for _, packing := range []string{".gz", ".zst"} {
		p := newPacker(packing, 1)
		for _, file := range []struct {
			name string
			text []byte
			want effort
		}{{"prose", prose, usual}, {"numbers", numbers, light}, {"a few numbers after many", numbers[:100], usual}} {
			err := p.pack(io.Discard, func(w io.Writer) error {
				_, err := w.Write(file.text)
				return err
			})
			if err != nil || p.effort != file.want {
				t.Errorf("%s of %s took effort %d, want %d (error: %v)", packing, file.name, p.effort, file.want, err)
			}
		}
	}
}
