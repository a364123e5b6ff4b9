package file

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func TestDirectMovesAnyRunOfBytes(t *testing.T) {
	t.Parallel()
	f, err := os.Create(filepath.Join(t.TempDir(), "spool"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	var want []byte
	for _, size := range []int{leastDirect, 7, leastDirect - 1, leastDirect + 1, 2*len(pages{}) + 5000, pageSize, len(pages{})} {
		b := make([]byte, size)
		_, _ = source.Read(b)
		noError(t, direct{f}.write(b, int64(len(want))))
		want = append(want, b...)
	}
	aligned := takePages()[len(want)%pageSize:]
	_, _ = source.Read(aligned)
	noError(t, direct{f}.write(aligned[:len(aligned)-9], int64(len(want))))
	want = append(want, aligned[:len(aligned)-9]...)
	for i := range 20 {
		start := random.IntN(len(want))
		end := []int{len(want), len(want) + 1, start + random.IntN(len(want)-start), min(start+100, len(want))}[i%4]
		var got []byte
		err := extent{path: f.Name()}.use(func(f *os.File) error {
			return direct{f}.read(int64(start), int64(end), func(b []byte) error { got = append(got, b...); return nil })
		})
		if end > len(want) && !errors.Is(err, errDamaged) || end <= len(want) && (err != nil || !bytes.Equal(got, want[start:end])) {
			t.Errorf("reading from %d to %d of %d gave %d bytes, or other ones: %v", start, end, len(want), len(got), err)
		}
	}
	if got, err := os.ReadFile(f.Name()); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the file holds other bytes than were written: %v", err)
	}
}

func TestPagesAreAlignedAndNeverShared(t *testing.T) {
	t.Parallel()
	for range 2 {
		taken := map[*pages]bool{}
		for range 40 { // more than there are huge ones
			p := takePages()
			if taken[p] || address(p[:])%pageSize != 0 {
				t.Fatalf("the buffer at %p is in use, or starts within a page", p)
			}
			taken[p] = true
		}
		for p := range taken {
			p.release()
		}
	}
}

func TestRelayKeepsOrderAndReportsFailure(t *testing.T) {
	t.Parallel()
	want := make([]byte, 3*64+11)
	_, _ = rand.NewChaCha8([32]byte{2}).Read(want)
	var got bytes.Buffer
	w := &relay{out: &got, filling: make([]byte, 0, 64), spare: make([]byte, 0, 64)}
	err := errors.Join(w.write(want[:5]), w.write(want[5:]), w.flush())
	if err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %d bytes of %d, or other ones: %v", got.Len(), len(want), err)
	}
	reader, closed := io.Pipe()
	_ = reader.Close()
	if w.out = closed; !errors.Is(errors.Join(w.write(want[:1]), w.flush()), io.ErrClosedPipe) {
		t.Error("a failed write was not reported")
	}
}
