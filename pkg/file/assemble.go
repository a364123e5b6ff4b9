package file

import (
	"context"
	"errors"
	"path/filepath"
	"sync"

	"github.com/windrow-batch/windrow/internal/flow"
)

// The manager cuts the files from the spools, in order: no partition knows how many
// items come before its own, and so where a file ends.

// A blockSource visits all blocks in order. It may wait for partitions that are still running.
type blockSource func(ctx context.Context, visit func(block) error) error

// assemble writes the finished files into folder, durably and several at a time.
func (o Output) assemble(ctx context.Context, folder string, blocks blockSource) (Manifest, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	a := &assembly{Output: o, folder: folder, fail: fail, taken: map[string]bool{}, syncing: make(chan struct{}, 16)}
	if err := flow.Guard(func() error { return a.layOut(ctx, blocks) }); err != nil { // Suffix and Footer may panic
		fail(err)
	}
	a.writing.Wait()
	manifest := Manifest{Files: make([]ManifestFile, len(a.files))}
	for i, f := range a.files {
		manifest.Files[i] = f.ManifestFile
		manifest.Items += f.Items
	}
	return manifest, context.Cause(ctx)
}

// assembly shares blocks out between files, and hands each file to an assembler.
type assembly struct {
	Output
	folder string
	fail   context.CancelCauseFunc

	files   []*layout
	body    chan extent     // of the last
	taken   map[string]bool // their names
	idle    chan *assembler
	syncing chan struct{} // a place for each file that waits for the disk
	writing sync.WaitGroup
}

// layout describes one file. Its footer is known once all of its body has been handed over.
type layout struct {
	ManifestFile
	footer string
}

func (a *assembly) layOut(ctx context.Context, blocks blockSource) error {
	if err := blocks(ctx, func(b block) error { return a.add(ctx, b) }); err != nil {
		return err
	}
	if len(a.files) == 0 && a.EvenIfEmpty {
		if err := a.beginFile(ctx, 0); err != nil {
			return err
		}
	}
	a.endFile()
	return nil
}

func (a *assembly) last() *layout { return a.files[len(a.files)-1] }

func (a *assembly) add(ctx context.Context, b block) error {
	limit := int64(a.ItemLimit)
	for done, start := int64(0), b.start; done < b.items; {
		mayRoll := limit > 0 && (b.startsChunk || !a.RollAtChunkBoundary)
		if len(a.files) == 0 || mayRoll && a.last().Items >= limit {
			a.endFile()
			if err := a.beginFile(ctx, (b.end-b.start)/b.items); err != nil {
				return err
			}
		}
		n := b.items - done
		if limit > 0 && !a.RollAtChunkBoundary {
			n = min(n, limit-a.last().Items)
		}
		end, err := b.after(done + n)
		if err != nil {
			return err
		}
		select {
		case a.body <- extent{b.path, start, end}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		a.last().Items += n
		done, start = done+n, end
	}
	return nil
}

// beginFile waits for an idle assembler, and sets it to work.
func (a *assembly) beginFile(ctx context.Context, itemBytes int64) error {
	if a.idle == nil {
		a.idle = newAssemblers(a.Output, itemBytes)
	}
	name, err := a.claimName(len(a.files)+1, a.taken)
	if err != nil {
		return err
	}
	var writer *assembler
	select {
	case writer = <-a.idle:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	// The layout runs ahead, so that the next file can begin while this one is written.
	const blocksAhead = 512
	l, body := &layout{ManifestFile: ManifestFile{Name: name}}, make(chan extent, blocksAhead)
	a.files, a.body = append(a.files, l), body
	a.writing.Go(func() {
		if err := a.write(ctx, writer, l, body); err != nil {
			a.fail(err)
		}
	})
	return nil
}

// write makes one file. Its assembler goes on to the next while the disk catches up.
func (a *assembly) write(ctx context.Context, writer *assembler, l *layout, body <-chan extent) error {
	f, err := create(filepath.Join(a.folder, l.Name))
	if err != nil {
		return err
	}
	if err = writer.write(ctx, f, l, body); err == nil {
		a.syncing <- struct{}{}
		a.idle <- writer
		err = f.Sync()
		<-a.syncing
	}
	return errors.Join(err, f.Close())
}

func (a *assembly) endFile() {
	if len(a.files) == 0 {
		return
	}
	if a.Footer != nil {
		a.last().footer = a.Footer(a.last().Items)
	}
	close(a.body)
}
