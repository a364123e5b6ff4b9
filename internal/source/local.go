package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

// reopenLocal is a quicker openLocal for a file that is as it was described.
func reopenLocal(in flow.Input) (_ object, ok bool) {
	file, err := openFile(in.Location)
	if err != nil {
		return nil, false
	}
	if file.state, err = file.stateNow(); err != nil || !file.state.is(in.Version) {
		file.Close()
		return nil, false
	}
	return file, true
}

func openLocal(location string) (object, flow.Input, error) {
	path, err := filepath.Abs(location)
	if err != nil {
		return nil, flow.Input{}, err
	}
	// Before opening, which would disturb a pipe.
	state, err := stateAt(path)
	if err != nil {
		return nil, flow.Input{}, explainOpen(path, err)
	}
	if state.folder {
		return nil, flow.Input{}, flow.Hint(fmt.Errorf("%s is a folder", path), "name the file in it")
	}
	if !state.regular {
		return nil, flow.Input{}, flow.Hint(fmt.Errorf("%s is a pipe or a device, which cannot be split or resumed", path),
			"save the data to a file first")
	}
	file, err := openFile(path)
	if err != nil {
		return nil, flow.Input{}, explainOpen(path, err)
	}
	file.state = state
	return file, flow.Input{Location: path, Size: state.size, Version: state.version()}, nil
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
