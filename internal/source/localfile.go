package source

import (
	"errors"
	"io"
	"io/fs"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// localFile fails a read if the file has been written to since it was opened, so
// that no chunk ever mixes two versions. It has a bare descriptor, since setting up
// an os.File costs as much as reading a small file does.
type localFile struct {
	path  string
	state fileState

	mu sync.Mutex
	fd int // -1 once it is closed, which every call refuses
}

// fileState is what tells one version of a file from the next.
type fileState struct {
	size     int64
	modified unix.Timespec
	regular  bool
	folder   bool
}

func stateOf(s *unix.Stat_t) fileState {
	return fileState{s.Size, s.Mtim, s.Mode&unix.S_IFMT == unix.S_IFREG, s.Mode&unix.S_IFMT == unix.S_IFDIR}
}

func stateAt(path string) (fileState, error) {
	var s unix.Stat_t
	err := call("stat", path, func() error { return unix.Stat(path, &s) })
	return stateOf(&s), err
}

func (f *localFile) stateNow() (fileState, error) {
	var s unix.Stat_t
	err := call("stat", f.path, func() error { return unix.Fstat(f.fd, &s) })
	return stateOf(&s), err
}

func (s fileState) appendVersion(dst []byte) []byte {
	dst = append(strconv.AppendInt(dst, s.size, 10), " bytes, modified "...)
	return time.Unix(s.modified.Unix()).UTC().AppendFormat(dst, time.RFC3339Nano)
}

const versionRoom = 80

func (s fileState) version() string { return string(s.appendVersion(make([]byte, 0, versionRoom))) }

func (s fileState) is(version string) bool {
	return s.regular && string(s.appendVersion(make([]byte, 0, versionRoom))) == version
}

// openFile leaves the state to its caller. It does not wait, should path be a pipe by now.
func openFile(path string) (*localFile, error) {
	f := &localFile{path: path}
	return f, call("open", path, func() (err error) {
		f.fd, err = unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		return err
	})
}

func (f *localFile) ReadAt(b []byte, offset int64) (n int, readErr error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for n < len(b) && readErr == nil {
		var got int
		readErr = call("read", f.path, func() (err error) {
			got, err = unix.Pread(f.fd, b[n:], offset+int64(n))
			return err
		})
		if n += max(got, 0); got == 0 && readErr == nil {
			readErr = io.EOF
		}
	}
	now, err := f.stateNow()
	if err != nil {
		return 0, err
	}
	if now != f.state {
		return 0, changed(f.path)
	}
	return n, readErr
}

func (f *localFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	fd := f.fd
	f.fd = -1
	if err := unix.Close(fd); err != nil {
		return &fs.PathError{Op: "close", Path: f.path, Err: err}
	}
	return nil
}

// call makes a system call, again if a signal interrupts it.
func call(op, path string, fn func() error) error {
	for {
		if err := fn(); err == nil {
			return nil
		} else if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: op, Path: path, Err: err}
		}
	}
}
