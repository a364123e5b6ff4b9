package file

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Files are cut from the spools only when all of these are complete. Until then no
// partition knows how many items come before its own, and so where a file ends.

// layout is what one file will hold.
type layout struct {
	ManifestFile
	body   []extent
	footer string
}

// layOut shares the items of spools out between files.
func (o Output) layOut(spools []extent) ([]layout, error) {
	var files []layout
	limit := int64(o.ItemLimit)
	add := func(b block) error {
		for done, start := int64(0), b.start; done < b.items; {
			mayRoll := limit > 0 && (b.startsChunk || !o.RollAtChunkBoundary)
			if len(files) == 0 || mayRoll && files[len(files)-1].Items >= limit {
				files = append(files, layout{})
			}
			last, n := &files[len(files)-1], b.items-done
			if limit > 0 && !o.RollAtChunkBoundary {
				n = min(n, limit-last.Items)
			}
			end, err := b.after(done + n)
			if err != nil {
				return err
			}
			last.body, last.Items = append(last.body, extent{b.path, start, end}), last.Items+n
			done, start = done+n, end
		}
		return nil
	}
	for _, spool := range spools {
		if err := spool.eachBlock(add); err != nil {
			return nil, err
		}
	}
	if len(files) == 0 && o.EvenIfEmpty {
		files = []layout{{}}
	}
	names, err := o.names(len(files))
	for i, name := range names {
		if files[i].Name = name; o.Footer != nil {
			files[i].footer = o.Footer(files[i].Items)
		}
	}
	return files, err
}

// assemble writes the finished files into folder, durably and several at a time.
func (o Output) assemble(ctx context.Context, folder string, spools []extent) (Manifest, error) {
	files, err := o.layOut(spools)
	if err != nil {
		return Manifest{}, err
	}
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	cores := min(runtime.GOMAXPROCS(0), 8)
	for range min(len(files), cores) {
		group.Go(func() error {
			a, err := newAssembler(o, (cores+len(files)-1)/len(files))
			for err == nil {
				i := int(next.Add(1)) - 1
				if i >= len(files) {
					break
				}
				err = a.write(ctx, folder, &files[i])
			}
			return err
		})
	}
	err = group.Wait()
	manifest := Manifest{Files: make([]ManifestFile, len(files))}
	for i, f := range files {
		manifest.Files[i] = f.ManifestFile
		manifest.Items += f.Items
	}
	return manifest, err
}

// assembler writes one file after another with the same buffers.
type assembler struct {
	Output
	plain  relay
	packer *packer // nil if the files are not compressed
}

func newAssembler(o Output, cores int) (a *assembler, err error) {
	a = &assembler{Output: o}
	if o.packing() != "" {
		a.packer, err = newPacker(o.packing(), cores)
	}
	return a, err
}

func (a *assembler) write(ctx context.Context, folder string, l *layout) error {
	f, err := create(filepath.Join(folder, l.Name))
	if err != nil {
		return err
	}
	out := &sink{file: f}
	if a.Manifest {
		out.sum = sha256.New()
	}
	if a.packer == nil {
		err = a.content(ctx, out, l)
	} else {
		err = a.packer.pack(out, func(w io.Writer) error { return a.content(ctx, w, l) })
	}
	if l.Bytes = out.size; a.Manifest {
		l.SHA256 = hex.EncodeToString(out.sum.Sum(nil))
	}
	return errors.Join(err, f.Sync(), f.Close())
}

func (a *assembler) content(ctx context.Context, w io.Writer, l *layout) (err error) {
	a.plain.out = w
	defer func() { err = cmp.Or(err, a.plain.flush()) }()
	if err := a.plain.copyString(a.Header); err != nil {
		return err
	}
	for _, part := range l.body {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err := part.use(func(spool *os.File) error {
			size := part.end - part.start
			return a.plain.copy(io.NewSectionReader(direct{spool}, part.start, size), size)
		})
		if err != nil {
			return err
		}
	}
	return a.plain.copyString(l.footer)
}

// sink has the checksum and the disk work while it writes, rather than afterwards.
type sink struct {
	file *os.File
	sum  hash.Hash // nil if none is wanted
	size int64
}

func (s *sink) Write(b []byte) (int, error) {
	if s.sum != nil {
		var summing sync.WaitGroup
		defer summing.Wait()
		summing.Go(func() { s.sum.Write(b) })
	}
	n, err := direct{s.file}.WriteAt(b, s.size)
	s.size += int64(n)
	return n, err
}
