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
		if n, err := (direct{f}).WriteAt(b, int64(len(want))); n != size || err != nil {
			t.Fatalf("wrote %d of %d bytes: %v", n, size, err)
		}
		want = append(want, b...)
	}
	for range 20 { // some of these go past the end
		start, got := random.IntN(len(want)), make([]byte, random.IntN(len(want)))
		n, err := direct{f}.ReadAt(got, int64(start))
		if end := min(start+len(got), len(want)); !bytes.Equal(got[:n], want[start:end]) || errors.Is(err, io.EOF) != (n < len(got)) {
			t.Errorf("reading %d bytes at %d of %d gave %d, or other ones: %v", len(got), start, len(want), n, err)
		}
	}
	if got, err := os.ReadFile(f.Name()); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the file holds other bytes than were written: %v", err)
	}
}

func TestRelayKeepsOrderAndReportsFailure(t *testing.T) {
	t.Parallel()
	want := make([]byte, 3*len(pages{})+11)
	_, _ = rand.NewChaCha8([32]byte{2}).Read(want)
	var got bytes.Buffer
	w := &relay{out: &got}
	err := errors.Join(w.copyString(string(want[:5])), w.copy(bytes.NewReader(want[5:]), int64(len(want)-5)), w.flush())
	if err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %d bytes of %d, or other ones: %v", got.Len(), len(want), err)
	}
	if err := w.copy(bytes.NewReader(want[:5]), 6); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a short source gave %v", err)
	}
	reader, closed := io.Pipe()
	_ = reader.Close()
	if w.out = closed; !errors.Is(errors.Join(w.copyString("x"), w.flush()), io.ErrClosedPipe) {
		t.Error("a failed write was not reported")
	}
}
