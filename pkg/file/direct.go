package file

import (
	"os"
	"sync"
)

// direct moves long runs of bytes to and from a file without the page cache, which
// would take more CPU than encoding them did, and push the database out of memory.
// What it writes still needs a Sync.
type direct struct{ file *os.File }

const (
	pageSize    = 4 << 10
	leastDirect = 256 << 10 // for less, waiting for the disk costs more than is saved
)

// pages is large enough for the runtime to start it at a page, as the disk requires.
type pages [2 << 20]byte

var sparePages = sync.Pool{New: func() any { return new(pages) }}

// transfer is the ReadAt or the WriteAt of a file.
type transfer func(b []byte, offset int64) (int, error)

func (d direct) WriteAt(b []byte, offset int64) (int, error) {
	return d.split(b, offset, d.file.WriteAt, func(aligned, b []byte, offset int64) (int, error) {
		copy(aligned, b)
		return d.file.WriteAt(aligned, offset)
	})
}

func (d direct) ReadAt(b []byte, offset int64) (int, error) {
	return d.split(b, offset, d.file.ReadAt, func(aligned, b []byte, offset int64) (int, error) {
		n, err := d.file.ReadAt(aligned, offset)
		return copy(b, aligned[:n]), err
	})
}

// split moves the whole pages of b with uncached, and the rest with cached. That
// includes any that uncached fails at, as not every file system allows it.
func (d direct) split(b []byte, offset int64, cached transfer, uncached func(aligned, b []byte, offset int64) (int, error)) (int, error) {
	if len(b) < leastDirect {
		return cached(b, offset)
	}
	done, err := cached(b[:-offset&(pageSize-1)], offset)
	if err == nil && setDirect(d.file, true) == nil {
		aligned := sparePages.Get().(*pages) //nolint:errcheck // the pool holds nothing else
		defer sparePages.Put(aligned)
		for len(b)-done >= pageSize {
			n := min(len(b)-done, len(aligned)) &^ (pageSize - 1)
			if _, err := uncached(aligned[:n], b[done:done+n], offset+int64(done)); err != nil {
				break
			}
			done += n
		}
		err = setDirect(d.file, false)
	}
	if err != nil {
		return done, err
	}
	n, err := cached(b[done:], offset+int64(done))
	return done + n, err
}
