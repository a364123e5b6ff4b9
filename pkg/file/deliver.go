package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/pkg/step"
)

// delivery gives a stage's files their final names, and can be repeated after a
// crash at any point.
//
// The files are assembled in a draft folder, which one rename then declares ready.
// From there each is moved out, so what is left in it is what is left to do. The
// folder bears the manager's token, the next manager renames it, and every change
// to the destination is a move into or out of it: a former manager can make none.
type delivery struct {
	Output
	stage string
	token string
	owned func() error // fails if the run has another manager by now
	early *headStart   // or nil
}

const (
	draftPrefix = "draft-"
	readyPrefix = "ready-"
	// In a draft or ready folder:
	listName = "list.json" // a Manifest, whether or not one is published
	newFiles = "new"
	oldFiles = "old" // those that were overwritten, until the stage is removed
)

func (d delivery) ready(names ...string) string {
	return filepath.Join(d.stage, readyPrefix+d.token, filepath.Join(names...))
}

func (d delivery) run(ctx context.Context, endings []ending) error {
	if err := d.owned(); err != nil {
		return err
	}
	found, err := d.takeOver()
	if err == nil && !found {
		err = d.prepare(ctx, endings)
	}
	if err != nil {
		return err
	}
	return d.move()
}

// takeOver discards the drafts of earlier attempts, and adopts what one made ready.
func (d delivery) takeOver() (found bool, err error) {
	if err := discardDrafts(d.stage, d.early); err != nil {
		return false, err
	}
	entries, err := os.ReadDir(d.stage) // only now, when no draft can become ready
	for _, entry := range entries {
		if path := filepath.Join(d.stage, entry.Name()); strings.HasPrefix(entry.Name(), readyPrefix) {
			if found = true; path != d.ready() {
				err = errors.Join(err, os.Rename(path, d.ready()))
			}
		}
	}
	return found, err
}

// discardDrafts removes all but that of kept, which may be nil. Their makers may still be at work.
func discardDrafts(stage string, kept *headStart) error {
	entries, err := os.ReadDir(stage)
	for _, entry := range entries {
		path := filepath.Join(stage, entry.Name())
		if !strings.HasPrefix(entry.Name(), draftPrefix) || kept.owns(path) {
			continue
		}
		// Renamed first, so that its maker can neither add to it nor declare a part of it ready.
		if renaming := os.Rename(path, path+"~"); !errors.Is(renaming, fs.ErrNotExist) {
			err = errors.Join(err, renaming, os.RemoveAll(path+"~"))
		}
	}
	return err
}

func (d delivery) prepare(ctx context.Context, endings []ending) (err error) {
	draft := filepath.Join(d.stage, draftPrefix+d.token)
	files := filepath.Join(draft, newFiles)
	defer func() { err = errors.Join(err, os.RemoveAll(draft)) }() // a full disk gets its room back
	if err := errors.Join(addFolder(draft), addFolder(filepath.Join(draft, oldFiles))); err != nil {
		return err
	}
	manifest, err := d.makeFiles(ctx, endings, files)
	if err != nil {
		return err
	}
	list, err := json.MarshalIndent(manifest, "", "  ")
	if err == nil && d.Manifest {
		err = store(filepath.Join(files, d.manifestName()), append(list, '\n'))
	}
	if err = errors.Join(err, store(filepath.Join(draft, listName), list), syncFolder(files), syncFolder(draft), d.owned()); err != nil {
		return err
	}
	if err := os.Rename(draft, d.ready()); err != nil {
		return err
	}
	return syncFolder(d.stage)
}

func (d delivery) makeFiles(ctx context.Context, endings []ending, folder string) (Manifest, error) {
	if manifest, err := d.early.finish(ctx, endings, folder); err == nil {
		return manifest, nil
	}
	if err := addFolder(folder); err != nil {
		return Manifest{}, err
	}
	return d.assemble(ctx, folder, func(_ context.Context, visit func(block) error) error { return eachBlockUpTo(d.stage, endings, visit) })
}

// move clears the way, and then moves the files that are still ready, the manifest last.
func (d delivery) move() error {
	list, err := os.ReadFile(d.ready(listName))
	if err != nil {
		return err
	}
	var manifest Manifest
	if err := json.Unmarshal(list, &manifest); err != nil {
		return err
	}
	var names []string
	for _, f := range manifest.Files {
		names = append(names, f.Name)
	}
	if d.Manifest {
		names = append(names, d.manifestName())
	}
	waiting, moved, err := d.sort(names)
	if err != nil {
		return err
	}
	if err := d.clear(len(manifest.Files), moved); err != nil {
		return err
	}
	for _, name := range waiting {
		if name == d.manifestName() {
			if err := syncFolder(d.folder()); err != nil { // it must not outlive a power cut that its files do not
				return err
			}
		}
		if err := os.Rename(d.ready(newFiles, name), filepath.Join(d.folder(), name)); err != nil {
			return err
		}
	}
	return syncFolder(d.folder())
}

// sort tells the files that are still ready from those that an earlier attempt moved.
func (d delivery) sort(names []string) (waiting []string, moved map[string]bool, err error) {
	moved = map[string]bool{}
	for _, name := range names {
		_, err := os.Stat(d.ready(newFiles, name))
		if err == nil {
			waiting = append(waiting, name)
			continue
		}
		path := filepath.Join(d.folder(), name)
		if errors.Is(err, fs.ErrNotExist) {
			_, err = os.Stat(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = step.Hint(errors.Join(fmt.Errorf("%s was removed before the rest of its output was published", path), os.RemoveAll(d.ready())),
				"remove the other files of that output too, then run the same command to make them all again")
		}
		if err != nil {
			return nil, nil, err
		}
		moved[name] = true
	}
	return waiting, moved, nil
}

// clear removes or refuses an earlier output. All of it goes before anything new
// comes, so that the folder never holds a mixture.
func (d delivery) clear(count int, moved map[string]bool) error {
	old, err := d.existing(count)
	if err != nil {
		return err
	}
	old = slices.DeleteFunc(old, func(name string) bool { return moved[name] })
	if err := d.refusal(old); err != nil {
		return err
	}
	// After the manifest the last goes first, so that a crash leaves a series with no gap.
	series := old
	if len(old) > 0 && old[0] == d.manifestName() {
		series = old[1:]
	}
	slices.Reverse(series)
	for _, name := range old {
		if d.ItemLimit == 0 && count == 1 && name == d.name(1) {
			continue // a single file is replaced in one move, and is never missing
		}
		if err := os.Rename(filepath.Join(d.folder(), name), d.ready(oldFiles, name)); err != nil {
			return err
		}
	}
	return nil
}
