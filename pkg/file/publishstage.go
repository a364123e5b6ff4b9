package file

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// A stage is a hidden folder beside the output, which holds its spools and drafts.

// markOf is the empty file by which a stage is known to be intact.
func markOf(stage flow.Stage) string { return filepath.Join(stage.Location, stage.Mark) }

// explainStaging adds the next step to an error from a stage's folder. A damaged
// stage loses its mark, so that the next run starts over.
func explainStaging(stage flow.Stage, err error) error {
	switch {
	case errors.Is(err, errDamaged):
		return step.Hint(errors.Join(err, os.RemoveAll(markOf(stage))), "run the same command to start it over")
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return step.Hint(err, "make room on the disk of "+filepath.Dir(stage.Location)+", then run the same command to resume")
	}
	return err
}

// syncFolder makes the names in a folder durable.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// create makes a new file, with the permissions that the umask leaves.
func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // output is for others to read
}

// makeFolder is like create for a folder and those above it, which may exist.
func makeFolder(path string) error {
	return os.MkdirAll(path, 0o777) //nolint:gosec // output is for others to read
}

// addFolder makes a new folder in one that exists, so it never brings back a stage that was removed.
func addFolder(path string) error {
	return os.Mkdir(path, 0o777) //nolint:gosec // output is for others to read
}

// store makes a small file, durably.
func store(path string, content []byte) error {
	f, err := create(path)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Sync(), f.Close())
}
