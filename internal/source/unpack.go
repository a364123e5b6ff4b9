package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zip"
	"github.com/klauspost/compress/zstd"

	"github.com/windrow-batch/windrow/internal/flow"
)

const zipMagic = "PK\x03\x04"

// sniff names the packing of an object by its first bytes; its name may be anything.
func sniff(from io.ReaderAt) (string, error) {
	var head [4]byte
	if _, err := from.ReadAt(head[:], 0); err != nil && err != io.EOF {
		return "", err
	}
	switch magic := string(head[:]); {
	case magic == zipMagic, magic == "PK\x05\x06":
		return "zip", nil
	case magic[:2] == "\x1f\x8b":
		return "gzip", nil
	case magic == "\x28\xb5\x2f\xfd", head[0]>>4 == 5 && magic[1:] == "\x2a\x4d\x18": // pzstd begins with a frame to skip
		return "zstd", nil
	}
	return "", nil
}

// unpack returns the content of a packed object. Its checksum is verified when
// the end is read.
func unpack(from io.ReaderAt, in flow.Input) (io.ReadCloser, error) {
	content, err := openPacked(from, in)
	if err != nil {
		return nil, damaged(in, err)
	}
	return &unpacked{content, in}, nil
}

func openPacked(from io.ReaderAt, in flow.Input) (io.ReadCloser, error) {
	if in.Packing != "zip" {
		return openStream(io.NewSectionReader(from, 0, in.Size), in.Packing)
	}
	archive, err := zip.NewReader(&readAhead{from: from, buf: make([]byte, 0, min(in.Size, packedBuffer))}, in.Size)
	if err != nil {
		return nil, err
	}
	entry, err := onlyEntry(archive)
	if err != nil {
		return nil, err
	}
	return entry.Open()
}

const packedBuffer = 256 << 10

// decoders are used again, since making one costs more than unpacking a small file.
type decoders struct {
	stored *bufio.Reader
	gzip   gzip.Reader
	zstd   *zstd.Decoder // nil until it is needed
}

var spareDecoders = sync.Pool{New: func() any { return &decoders{stored: bufio.NewReaderSize(nil, packedBuffer)} }}

func openStream(stored io.Reader, packing string) (_ io.ReadCloser, err error) {
	d, _ := spareDecoders.Get().(*decoders)
	d.stored.Reset(stored)
	release := func() error {
		d.stored.Reset(nil)
		spareDecoders.Put(d)
		return nil
	}
	if packing == "gzip" {
		return readCloser{&d.gzip, release}, d.gzip.Reset(d.stored)
	}
	if d.zstd == nil {
		// It starts no goroutine, and so needs no closing.
		if d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil {
			return nil, err
		}
	}
	return readCloser{d.zstd, release}, d.zstd.Reset(d.stored)
}

// onlyEntry returns the one file in an archive, passing over what macOS adds.
func onlyEntry(archive *zip.Reader) (*zip.File, error) {
	var entries []*zip.File
	var names []string
	for _, entry := range archive.File {
		if !entry.Mode().IsDir() && !strings.HasPrefix(entry.Name, "__MACOSX/") && path.Base(entry.Name) != ".DS_Store" {
			entries, names = append(entries, entry), append(names, entry.Name)
		}
	}
	if len(entries) != 1 {
		return nil, flow.Hint(fmt.Errorf("it holds %d files %q, not one", len(entries), names[:min(len(names), 5)]),
			"unzip it, and name the file that you want")
	}
	return entries[0], nil
}

// readAhead turns the zip reader's many small reads into few large ones, which follow
// on from each other when the small ones do.
type readAhead struct {
	from  io.ReaderAt
	buf   []byte
	start int64
}

func (r *readAhead) ReadAt(b []byte, offset int64) (n int, err error) {
	for n < len(b) {
		at := offset + int64(n)
		if at < r.start || at >= r.start+int64(len(r.buf)) {
			got, err := r.from.ReadAt(r.buf[:cap(r.buf)], at)
			if r.buf, r.start = r.buf[:got], at; got == 0 {
				return n, err
			}
		}
		n += copy(b[n:], r.buf[at-r.start:])
	}
	return n, nil
}

type unpacked struct {
	content io.ReadCloser // nil once it is closed, as its decoder may serve another input by then
	in      flow.Input
}

func (u *unpacked) Read(b []byte) (int, error) {
	if u.content == nil {
		return 0, fs.ErrClosed
	}
	n, err := u.content.Read(b)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped one is damage, not the end
		err = damaged(u.in, err)
	}
	return n, err
}

// Close frees the decoder. All that it could report is a failure of Read over again.
func (u *unpacked) Close() error {
	if u.content != nil {
		_ = u.content.Close()
		u.content = nil
	}
	return nil
}

func damaged(in flow.Input, err error) error {
	switch {
	case errors.Is(err, flow.ErrDeclined), errors.Is(err, flow.ErrOutage), errors.Is(err, flow.ErrClaimLost), errors.Is(err, context.Canceled):
		return err
	case flow.HintOf(err) != "":
		return fmt.Errorf("%s: %w", in.Location, err)
	}
	// Only the text is kept, as an unexpected EOF must not pass for the end of the input.
	return flow.Hint(fmt.Errorf("%s is a damaged or incomplete %s file: %s", in.Location, in.Packing, err.Error()), "download it again")
}
