package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/windrow-batch/windrow/internal/flow"
)

const (
	// maxHeld bounds an object that has no version but its content. It is held and
	// compared whole, before any of it is used.
	maxHeld     = 16 << 20
	heldVersion = "SHA-256 "

	// unseekable is the packing of plain content that, like packed content, cannot be
	// entered in the middle, and so is not split.
	unseekable = "stream"

	downloadFirst = "download it, and give its path instead"
)

// describeRemote takes one request for a small object, and one for each sample of a large one.
func (f Files) describeRemote(ctx context.Context, location string) (flow.Input, error) {
	in := flow.Input{Location: location}
	s, err := serverOf(location)
	if err != nil {
		return flow.Input{}, err
	}
	fetch := f.fetcher(ctx, location, s, describeTries)
	first, head, err := fetch.download(fmt.Sprintf("bytes=0-%d", sampledBytes-1))
	if errors.Is(err, errNoSuchRange) || err == nil && first.ranged && first.etag == "" && first.size <= maxHeld {
		first, head, err = fetch.download("") // it is empty, or better known by its content than by a time
	}
	if err != nil {
		return in, err
	}
	whole := !first.ranged && len(head) <= maxHeld || first.size == int64(len(head))
	in.Size, in.Version = first.size, first.version()
	if whole && (first.etag == "" || first.size < 0) {
		in.Size, in.Version = int64(len(head)), versionOfHeld(head)
	}
	if in.Version == "" {
		return in, flow.Hint(fmt.Errorf("%s is over %d MiB and comes without a length, or without a strong ETag or a past Last-Modified, "+
			"so a change in mid-run would go unnoticed", location, maxHeld>>20), downloadFirst)
	}

	var from object = held{bytes.NewReader(head)}
	if !whole {
		from = &remoteFile{fetcher: fetch, in: in, head: head, sampling: true}
	}
	defer from.Close()
	if whole || first.ranged {
		in.Digest, err = digest(from, in.Size, digestSamples)
	} else {
		in.Digest, err = digest(from, in.Size, 1)
	}
	if err != nil {
		return in, err
	}
	if !whole && !first.ranged && bytes.HasPrefix(head, []byte(zipMagic)) {
		return in, flow.Hint(fmt.Errorf("%s is a zip file, which is read from its end, and its server sends no ranges", location), downloadFirst)
	}
	in, err = withPacking(from, in)
	if in.Packing == "" && !first.ranged {
		in.Packing = unseekable
	}
	return in, err
}

// download reads a reply from the object's start to its own end, or until it is past maxHeld.
func (f *fetcher) download(span string) (r *reply, content []byte, err error) {
	err = f.retry(func() (err error) {
		if r, err = f.request(span); err != nil {
			return err
		}
		defer r.close()
		if content, err = io.ReadAll(io.LimitReader(r, maxHeld+1)); err == nil && r.at != int64(len(content)) {
			return errWrongRange
		}
		return err
	})
	return r, content, err
}

var errWrongRange = flow.Hint(errors.New("the server sent another range than was asked for"), downloadFirst)

func versionOfHeld(content []byte) string {
	return fmt.Sprintf("%s%x", heldVersion, sha256.Sum256(content))
}

type held struct{ *bytes.Reader }

func (held) Close() error { return nil }

// openRemote has made the request for the stored bytes from offset when it returns.
func (f Files) openRemote(ctx context.Context, in flow.Input, offset int64) (object, error) {
	s, err := serverOf(in.Location)
	if err != nil {
		return nil, flow.Decline(err)
	}
	fetch := f.fetcher(ctx, in.Location, s, readTries)
	if strings.HasPrefix(in.Version, heldVersion) {
		_, content, err := fetch.download("")
		if err != nil {
			return nil, err
		}
		if versionOfHeld(content) != in.Version {
			return nil, changed(in.Location)
		}
		return held{bytes.NewReader(content)}, nil
	}
	file := &remoteFile{fetcher: fetch, in: in}
	if err := fetch.retry(func() error { return file.seek(max(min(offset, in.Size-1), 0), 0) }); err != nil {
		return nil, err
	}
	return file, nil
}

// remoteFile serves consecutive reads from one response, and asks again from where it
// was if that breaks. It is for one reader at a time.
type remoteFile struct {
	*fetcher
	in       flow.Input
	head     []byte // the first bytes, if they are at hand
	sampling bool   // ask for no more than each read needs
	reply    *reply
}

func (f *remoteFile) ReadAt(b []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, errors.New("negative offset")
	}
	wanted := int(max(min(int64(len(b)), f.in.Size-offset), 0))
	if offset < int64(len(f.head)) {
		n = copy(b[:wanted], f.head[offset:])
	}
	for try := 0; n < wanted; {
		got, err := f.read(b[n:wanted], offset+int64(n))
		if n += got; got > 0 {
			try = 0
		}
		if err == nil {
			continue
		}
		f.Close()
		if got == 0 {
			try++
			if err := f.again(try, err); err != nil {
				return n, err
			}
		}
	}
	if n < len(b) {
		return n, io.EOF
	}
	return n, nil
}

func (f *remoteFile) read(b []byte, offset int64) (int, error) {
	if f.reply == nil || f.reply.at != offset {
		if err := f.seek(offset, len(b)); err != nil {
			return 0, err
		}
	}
	n, err := f.reply.Read(b)
	if errors.Is(err, io.EOF) {
		err = networkError(io.ErrUnexpectedEOF) // if more is needed, that is
	}
	return n, err
}

// seek makes a request. The version is compared here, since some servers ignore If-Match.
func (f *remoteFile) seek(offset int64, length int) (err error) {
	f.Close()
	var span string
	if f.sampling {
		span = fmt.Sprintf("bytes=%d-%d", offset, offset+int64(length)-1)
	} else if f.in.Size > 0 {
		span = fmt.Sprintf("bytes=%d-", offset)
	}
	r, err := f.request(span)
	if errors.Is(err, errNoSuchRange) {
		return changed(f.in.Location)
	} else if err != nil {
		return err
	}
	switch {
	case r.version() != f.in.Version:
		err = changed(f.in.Location)
	case r.at > offset:
		err = errWrongRange
	default: // a server that has no ranges starts over
		if _, err = io.CopyN(io.Discard, r, offset-r.at); errors.Is(err, io.EOF) {
			err = networkError(io.ErrUnexpectedEOF)
		}
	}
	if err != nil {
		r.close()
		return err
	}
	f.reply = r
	return nil
}

func (f *remoteFile) Close() error {
	if f.reply != nil {
		f.reply.close()
		f.reply = nil
	}
	return nil
}
