package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/internal/flow"
)

func findLocal(pattern string) ([]string, error) {
	if _, err := os.Stat(pattern); err == nil {
		return []string{pattern}, nil // even if its name looks like a pattern
	}
	matches, err := filepath.Glob(pattern)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pattern, err)
	}
	if !hidden(pattern) {
		matches = slices.DeleteFunc(matches, hidden)
	}
	if len(matches) == 0 {
		return nil, flow.Hint(fmt.Errorf("no file matches %s", pattern), "check the path")
	}
	return matches, nil
}

func hidden(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }

// localFile fails a read if the file has been written to since it was opened, so
// that no chunk ever mixes two versions.
type localFile struct {
	*os.File
	size     int64
	modified time.Time
}

// With O_NONBLOCK, package os is spared four calls to set and unset it.
const openFlags = os.O_RDONLY | syscall.O_NONBLOCK

// reopenLocal is a quicker openLocal for a file that is as it was described.
func reopenLocal(in flow.Input) (_ object, ok bool) {
	file, err := os.OpenFile(in.Location, openFlags, 0)
	if err != nil {
		return nil, false
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || version(info) != in.Version {
		file.Close()
		return nil, false
	}
	return localFile{file, info.Size(), info.ModTime()}, true
}

func openLocal(location string) (object, flow.Input, error) {
	path, err := filepath.Abs(location)
	if err != nil {
		return nil, flow.Input{}, err
	}
	if !utf8.ValidString(path) { // a run's state is JSON, which would hold another path
		return nil, flow.Input{}, flow.Hint(fmt.Errorf("the path %q is not UTF-8", path), "rename the file or folder, or link to it under another name")
	}
	// Before opening, which would block on a pipe.
	info, err := os.Stat(path)
	if err != nil {
		return nil, flow.Input{}, explainOpen(path, err)
	}
	if info.IsDir() {
		return nil, flow.Input{}, flow.Hint(fmt.Errorf("%s is a folder", path), "name the file in it")
	}
	if !info.Mode().IsRegular() {
		return nil, flow.Input{}, flow.Hint(fmt.Errorf("%s is a pipe or a device, which cannot be split or resumed", path),
			"save the data to a file first")
	}
	file, err := os.OpenFile(path, openFlags, 0)
	if err != nil {
		return nil, flow.Input{}, explainOpen(path, err)
	}
	in := flow.Input{Location: path, Size: info.Size(), Version: version(info)}
	return localFile{file, info.Size(), info.ModTime()}, in, nil
}

func explainOpen(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return flow.Hint(fmt.Errorf("%s: no such file", path), "check the path; workers must see the file at the same one")
	case errors.Is(err, fs.ErrPermission):
		return flow.Hint(fmt.Errorf("%s: permission denied", path), "let this user read the file and the folders above it")
	}
	return err
}

func version(info fs.FileInfo) string {
	return strconv.FormatInt(info.Size(), 10) + " bytes, modified " + info.ModTime().UTC().Format(time.RFC3339Nano)
}

func (f localFile) ReadAt(b []byte, offset int64) (int, error) {
	n, readErr := f.File.ReadAt(b, offset)
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	if info.Size() != f.size || !info.ModTime().Equal(f.modified) {
		return 0, changed(f.Name())
	}
	return n, readErr
}
