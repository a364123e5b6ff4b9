package file

import (
	"io"

	"golang.org/x/sync/errgroup"
)

// relay is a buffered writer that fills one buffer while another is being written.
type relay struct {
	out            io.Writer
	filling, spare []byte // its maker supplies both, empty
	writing        errgroup.Group
}

func (w *relay) write(b []byte) error {
	for len(b) > 0 {
		if len(w.filling) == cap(w.filling) {
			if err := w.swap(); err != nil {
				return err
			}
		}
		n := min(len(b), cap(w.filling)-len(w.filling))
		w.filling, b = append(w.filling, b[:n]...), b[n:]
	}
	return nil
}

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
	w.filling, w.spare = w.spare[:0], full
	return nil
}

// flush returns when nothing is being written, even if it fails.
func (w *relay) flush() error {
	if err := w.swap(); err != nil {
		return err
	}
	return w.writing.Wait()
}
