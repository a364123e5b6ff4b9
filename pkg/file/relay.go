package file

import (
	"io"
	"strings"

	"golang.org/x/sync/errgroup"
)

// relay is a buffered writer that fills one buffer while another is being written.
type relay struct {
	out            io.Writer
	filling, spare []byte
	writing        errgroup.Group
}

// copy takes size bytes from r, and fails if it has fewer.
func (w *relay) copy(r io.Reader, size int64) error {
	for size > 0 {
		if len(w.filling) == cap(w.filling) {
			if err := w.swap(); err != nil {
				return err
			}
		}
		room := w.filling[len(w.filling):cap(w.filling)]
		n, err := io.ReadFull(r, room[:min(int64(len(room)), size)])
		if err != nil {
			return err
		}
		w.filling, size = w.filling[:len(w.filling)+n], size-int64(n)
	}
	return nil
}

func (w *relay) copyString(s string) error { return w.copy(strings.NewReader(s), int64(len(s))) }

// swap starts to write what has been filled, once the write before it has ended.
func (w *relay) swap() error {
	if err := w.writing.Wait(); err != nil {
		return err
	}
	full := w.filling
	if len(full) > 0 {
		w.writing.Go(func() error {
			_, err := w.out.Write(full)
			return err
		})
	}
	if w.filling, w.spare = w.spare[:0], full; w.filling == nil {
		w.filling = make([]byte, 0, len(pages{}))
	}
	return nil
}

// flush returns when nothing is being written, even if it fails.
func (w *relay) flush() error {
	if err := w.swap(); err != nil {
		return err
	}
	return w.writing.Wait()
}
