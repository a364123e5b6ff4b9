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
