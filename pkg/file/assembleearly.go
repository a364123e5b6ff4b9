package file

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// headStart assembles the files from the first partitions while the later ones run,
// since the checksum of a file has to wait for each byte before it.
//
// Nothing relies on it. Its files are used only if it read just the endings that
// the run has in the end; after any failure they are made again, in the usual way.
type headStart struct {
	stage    string
	folder   string                                  // a draft, which holds the files
	complete func(context.Context) ([]ending, error) // of some partitions, in order
	began    time.Time
	seen     int // how many were complete when it last asked

	all    chan []ending
	cancel context.CancelFunc
	done   chan struct{}
	// Once done:
	manifest Manifest
	err      error
}

// headStarts has those that are under way, by their stage's folder.
var headStarts sync.Map

// leastHeadStart is how many bytes must be waiting for one to be worth while.
const leastHeadStart = 4 << 20

var errNoHeadStart = errors.New("the files were not assembled early")

// beginHeadStart runs one, in place of any earlier one, until it is taken or ctx ends.
func beginHeadStart(ctx context.Context, o Output, stage string, complete func(context.Context) ([]ending, error)) {
	takeHeadStart(stage).discard()
	h := &headStart{
		stage: stage, folder: filepath.Join(stage, draftPrefix+rand.Text()), complete: complete, began: time.Now(),
		all: make(chan []ending, 1), done: make(chan struct{}),
	}
	ctx, h.cancel = context.WithCancel(ctx)
	headStarts.Store(stage, h)
	context.AfterFunc(ctx, func() {
		if headStarts.CompareAndDelete(stage, h) {
			h.discard()
		}
	})
	go func() {
		defer close(h.done)
		if h.manifest, h.err = o.assemble(ctx, h.folder, h.follow); h.err != nil {
			_ = os.RemoveAll(h.folder) // the workers may need the room
		}
	}()
}

// takeHeadStart returns nil if the stage has none. The caller must discard it.
func takeHeadStart(stage string) *headStart {
	found, _ := headStarts.LoadAndDelete(stage)
	h, _ := found.(*headStart)
	return h
}

// follow is the blockSource.
func (h *headStart) follow(ctx context.Context, visit func(block) error) error {
	var read []ending
	for {
		endings, all, err := h.await(ctx)
		switch {
		case err != nil:
			return err
		case len(endings) < len(read) || !slices.Equal(endings[:len(read)], read), all && read == nil:
			return errNoHeadStart
		case read == nil:
			var waiting int64
			for _, end := range endings {
				waiting += end.Bytes
			}
			if waiting < leastHeadStart {
				continue
			}
			if err := addFolder(h.folder); err != nil {
				return err
			}
		}
		if err := eachBlockUpTo(h.stage, endings[len(read):], visit); err != nil || all {
			return err
		}
		read = endings
	}
}

// await returns the endings of the first partitions, up to one that is not complete,
// or those of all once finish is called. The longer a run or its plan, the less often it asks.
func (h *headStart) await(ctx context.Context) (endings []ending, all bool, err error) {
	for {
		select {
		case <-ctx.Done():
			return nil, false, context.Cause(ctx)
		case endings = <-h.all:
			return endings, true, nil
		case <-time.After(max(25*time.Millisecond, time.Since(h.began)/50, time.Duration(h.seen)*100*time.Microsecond)):
		}
		endings, err = h.complete(ctx)
		if h.seen = len(endings); err != nil {
			continue // the run deals with an outage
		}
		first := 0
		for first < len(endings) && endings[first].Partition == first {
			first++
		}
		return endings[:first], false, nil
	}
}

// finish moves the files of all endings to folder, if it can make them.
func (h *headStart) finish(ctx context.Context, endings []ending, folder string) (Manifest, error) {
	if h == nil {
		return Manifest{}, errNoHeadStart
	}
	defer context.AfterFunc(ctx, h.cancel)()
	h.all <- endings
	if <-h.done; h.err != nil {
		return Manifest{}, h.err
	}
	return h.manifest, os.Rename(h.folder, folder)
}

// owns reports whether path is h's draft.
func (h *headStart) owns(path string) bool { return h != nil && h.folder == path }

func (h *headStart) discard() {
	if h != nil {
		h.cancel()
		<-h.done
		_ = os.RemoveAll(h.folder) // or else with the stage
	}
}
