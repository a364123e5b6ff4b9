package file

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"os"
	"runtime"
	"sync"
)

// assembler writes one file after another with the same compressor.
type assembler struct {
	Output
	cores  int     // that compress a file
	packer *packer // nil until a file is compressed
}

// newAssemblers returns as many as may work at once.
func newAssemblers(o Output, itemBytes int64) chan *assembler {
	cores := min(runtime.GOMAXPROCS(0), 8)
	count, each := cores, 1
	if large := o.ItemLimit == 0 || float64(o.ItemLimit)*float64(itemBytes) > 2*memberSize; large && o.packing() != "" {
		count, each = 1, cores
	}
	idle := make(chan *assembler, count)
	for range count {
		idle <- &assembler{Output: o, cores: each}
	}
	return idle
}

// write fills f with body, and notes its size and checksum in l.
func (a *assembler) write(ctx context.Context, f *os.File, l *layout, body <-chan extent) (err error) {
	if a.packer == nil && a.packing() != "" {
		a.packer = newPacker(a.packing(), a.cores)
	}
	out := &sink{file: f}
	if a.Manifest {
		out.sum = sha256.New()
	}
	content := func(w io.Writer) error { return a.content(ctx, w, l, body) }
	if a.packer == nil {
		err = content(out)
	} else {
		err = a.packer.pack(out, content)
	}
	if l.Bytes = out.size; a.Manifest {
		l.SHA256 = hex.EncodeToString(out.sum.Sum(nil))
	}
	return err
}

func (a *assembler) content(ctx context.Context, w io.Writer, l *layout, body <-chan extent) (err error) {
	one, other := takePages(), takePages()
	plain := relay{out: w, filling: one[:0], spare: other[:0]}
	defer func() {
		err = cmp.Or(err, plain.flush())
		one.release()
		other.release()
	}()
	err = plain.write([]byte(a.Header))
	for err == nil {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case part, more := <-body:
			if !more {
				return plain.write([]byte(l.footer))
			}
			err = part.use(func(spool *os.File) error { return direct{spool}.read(part.start, part.end, plain.write) })
		}
	}
	return err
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
	if err := (direct{s.file}).write(b, s.size); err != nil {
		return 0, err
	}
	s.size += int64(len(b))
	return len(b), nil
}
