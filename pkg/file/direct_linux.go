package file

import (
	"os"

	"golang.org/x/sys/unix"
)

// setDirect turns the page cache off for f, or on again.
func setDirect(f *os.File, direct bool) error {
	flags := 0
	if direct {
		flags = unix.O_DIRECT
	}
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETFL, flags)
	return err
}

// reserveHuge returns memory outside the heap, in huge pages if the system allows, or nil.
func reserveHuge(size int) []byte {
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err == nil {
		_ = unix.Madvise(b, unix.MADV_HUGEPAGE) // small ones are only slower
	}
	return b
}
