// Package source opens inputs. Every input is read through the same three steps,
// whatever holds it: describe it, open one version of it at an offset, unpack it.
package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

// ErrChanged means that a location no longer holds the version that a run began with.
var ErrChanged = errors.New("has changed since the run began")

// Files is the flow.Source for local files, and for objects on S3 and HTTP servers.
type Files struct {
	silence time.Duration // zero for defaultSilence
}

// object is one version of what a location holds, still packed.
type object interface {
	io.ReaderAt
	io.Closer
}

// Find expands a pattern into the locations that match it, in order of name. As in a
// shell, a wildcard passes over hidden files, such as the ._ twins that macOS makes.
// An HTTP server cannot be searched, so its URLs are no patterns.
func (f Files) Find(ctx context.Context, pattern string) ([]string, error) {
	switch {
	case !isRemote(pattern):
		return findLocal(pattern)
	case schemeOf(pattern) == "s3":
		return f.findS3(ctx, pattern)
	}
	if _, err := serverOf(pattern); err != nil {
		return nil, err
	}
	return []string{pattern}, nil
}

// Describe returns what is at location now.
func (f Files) Describe(ctx context.Context, location string) (flow.Input, error) {
	return f.Peek(ctx, location, func(flow.Input, []byte) {})
}

// Peek implements flow.Peeker.
func (f Files) Peek(ctx context.Context, location string, see func(flow.Input, []byte)) (flow.Input, error) {
	if isRemote(location) {
		return f.describeRemote(ctx, location)
	}
	file, in, err := openLocal(location)
	if err != nil {
		return in, err
	}
	defer file.Close()
	if in.Size > bufferSize {
		return withDigestAndPacking(file, in)
	}
	buf := borrowBuffer()
	defer buffers.Put(buf)
	n, err := file.ReadAt(buf[:in.Size], 0) // one read serves for all
	if err != nil && !errors.Is(err, io.EOF) {
		return in, err
	}
	if in, err = withDigestAndPacking(bytes.NewReader(buf[:n]), in); err == nil && in.Packing == "" {
		see(in, buf[:n])
	}
	return in, err
}

func withDigestAndPacking(from io.ReaderAt, in flow.Input) (_ flow.Input, err error) {
	if in.Digest, err = digest(from, in.Size, digestSamples); err != nil {
		return in, err
	}
	return withPacking(from, in)
}

const bufferSize = sampledBytes / digestSamples

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func borrowBuffer() *[bufferSize]byte {
	buf, _ := buffers.Get().(*[bufferSize]byte)
	return buf
}

// withPacking fills in the packing, and refuses a broken archive before a run starts.
func withPacking(from io.ReaderAt, in flow.Input) (_ flow.Input, err error) {
	if in.Packing, err = sniff(from); err != nil || in.Packing == "" {
		return in, err
	}
	content, err := unpack(from, in)
	if err != nil {
		return in, err
	}
	return in, content.Close()
}

const (
	sampledBytes  = 1 << 20
	digestSamples = 8 // the same wherever it is kept, and each may cost a request
)

// digest hashes a small object whole and a large one at evenly spread samples. An
// edit between the samples shows in the version instead.
func digest(from io.ReaderAt, size, samples int64) (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, size)
	sampleSize := sampledBytes / samples
	buf := borrowBuffer()
	defer buffers.Put(buf)
	for i := range samples {
		start := max(i*sampleSize, i*(size-sampleSize)/max(samples-1, 1))
		if start >= size {
			break
		}
		if _, err := io.CopyBuffer(hash, io.NewSectionReader(from, start, min(sampleSize, size-start)), buf[:]); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16]), nil
}

// Open reads in from a byte of its unpacked content, for as long as ctx lasts. If this
// process cannot see that version, the error declines: another worker may.
func (f Files) Open(ctx context.Context, in flow.Input, offset int64) (io.ReadCloser, error) {
	if in.Packing == "" || in.Packing == unseekable {
		file, err := f.openStored(ctx, in, offset)
		if err != nil {
			return nil, err
		}
		return readCloser{io.NewSectionReader(file, offset, max(in.Size-offset, 0)), file.Close}, nil
	}
	file, err := f.openStored(ctx, in, 0)
	if err != nil {
		return nil, err
	}
	content, err := unpack(file, in)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	all := readCloser{content, func() error { return errors.Join(content.Close(), file.Close()) }}
	if err := discard(ctx, content, offset, func([]byte) {}); err != nil {
		return nil, errors.Join(err, all.Close())
	}
	return all, nil
}

// openStored opens the version in, of which the byte at offset will be read first.
func (f Files) openStored(ctx context.Context, in flow.Input, offset int64) (object, error) {
	if isRemote(in.Location) {
		return f.openRemote(ctx, in, offset)
	}
	if file, ok := reopenLocal(in); ok {
		return file, nil
	}
	file, now, err := openLocal(in.Location)
	if err != nil {
		return nil, flow.Decline(err)
	}
	if now.Version != in.Version {
		return nil, errors.Join(changed(in.Location), file.Close())
	}
	return file, nil
}

func changed(location string) error {
	return flow.Decline(flow.Hint(fmt.Errorf("%s %w", location, ErrChanged),
		"wait until nothing writes to it any more, then run the same command"))
}

// Check returns an error unless in's location still holds the same version.
func Check(ctx context.Context, source flow.Source, in flow.Input) error {
	content, err := source.Open(ctx, in, 0)
	if err != nil {
		return err
	}
	return content.Close()
}

// CheckVersion is Check for a caller that will not read in, which spares opening a local file.
func CheckVersion(ctx context.Context, source flow.Source, in flow.Input) error {
	if _, plain := source.(Files); plain && !isRemote(in.Location) {
		if info, err := os.Stat(in.Location); err == nil && version(info) == in.Version {
			return nil
		}
	}
	return Check(ctx, source, in)
}

// Lines returns the line number of each offset; they must ascend.
func (f Files) Lines(ctx context.Context, in flow.Input, offsets []int64) ([]int64, error) {
	content, err := f.Open(ctx, in, 0)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	lines := make([]int64, len(offsets))
	at, line := int64(0), int64(1)
	for i, offset := range offsets {
		if err := discard(ctx, content, offset-at, func(b []byte) { line += int64(bytes.Count(b, []byte{'\n'})) }); err != nil {
			return nil, err
		}
		at, lines[i] = offset, line
	}
	return lines, nil
}

// discard reads past up to n bytes, showing them to see.
func discard(ctx context.Context, r io.Reader, n int64, see func([]byte)) error {
	buf := make([]byte, min(n, 256<<10))
	for n > 0 && ctx.Err() == nil {
		got, err := r.Read(buf[:min(n, int64(len(buf)))])
		see(buf[:got])
		n -= int64(got)
		if err == io.EOF {
			break
		} else if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }
