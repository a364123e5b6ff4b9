package file

import (
	"os"
	"slices"
)

// direct moves long runs of bytes to and from a file without the page cache, which
// would take more CPU than encoding them did, and push the database out of memory.
// What it writes still needs a Sync.
type direct struct{ file *os.File }

const (
	pageSize    = 4 << 10
	leastDirect = 256 << 10 // for less, waiting for the disk costs more than is saved
)

// write puts the whole pages of b on the disk, and the rest in the cache. That
// includes any that the disk refuses, as not every file system allows this.
func (d direct) write(b []byte, offset int64) error {
	if len(b) >= leastDirect {
		done, err := d.file.WriteAt(b[:-offset&(pageSize-1)], offset)
		if err == nil && setDirect(d.file, true) == nil {
			done += d.writePages(b[done:][:(len(b)-done)&^(pageSize-1)], offset+int64(done))
			err = setDirect(d.file, false)
		}
		if err != nil {
			return err
		}
		b, offset = b[done:], offset+int64(done)
	}
	_, err := d.file.WriteAt(b, offset)
	return err
}

// writePages returns how much it could write. It copies b unless that starts at a page.
func (d direct) writePages(b []byte, offset int64) (done int) {
	for piece := range slices.Chunk(b, len(pages{})) {
		var err error
		if address(piece)%pageSize == 0 {
			_, err = d.file.WriteAt(piece, offset+int64(done))
		} else {
			aligned := takePages()
			_, err = d.file.WriteAt(aligned[:copy(aligned[:], piece)], offset+int64(done))
			aligned.release()
		}
		if err != nil {
			break
		}
		done += len(piece)
	}
	return done
}

// read lends the bytes from start up to end to use, a piece at a time. It may leave
// the file fit for no other reading.
func (d direct) read(start, end int64, use func([]byte) error) error {
	buffer := takePages()
	defer buffer.release()
	uncached := end-start >= leastDirect && setDirect(d.file, true) == nil
	for start < end {
		before := start % pageSize
		wanted := min(before+end-start, int64(len(buffer)))
		n, err := d.file.ReadAt(buffer[:(wanted+pageSize-1)&^(pageSize-1)], start-before)
		switch {
		case int64(n) >= wanted: // the file may end within the last page
			err, start = use(buffer[before:wanted]), start-before+wanted
		case uncached:
			err, uncached = setDirect(d.file, false), false
		}
		if err != nil {
			return err
		}
	}
	return nil
}
