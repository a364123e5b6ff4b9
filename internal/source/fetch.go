package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/internal/flow"
)

const (
	// defaultSilence is how long a server may keep a reader waiting for its next byte.
	defaultSilence = 10 * time.Second
	// A person is waiting for a description. A reader that runs out of tries goes back to
	// its checkpoint, which in a packed input means starting over.
	describeTries = 3
	readTries     = 8
)

// fetcher makes the requests for one location.
type fetcher struct {
	ctx      context.Context
	location string
	server   server
	silence  time.Duration
	tries    int // in a row, with nothing received
}

func (f Files) fetcher(ctx context.Context, location string, s server, tries int) *fetcher {
	return &fetcher{ctx, location, s, cmp.Or(f.silence, defaultSilence), tries}
}

// again waits after a failed try, or else returns the error to give up with.
func (f *fetcher) again(try int, err error) error {
	switch {
	case f.ctx.Err() != nil:
		return context.Cause(f.ctx)
	case errors.Is(err, ErrChanged):
		return err
	case !errors.Is(err, flow.ErrOutage):
		return flow.Decline(fmt.Errorf("%s: %w", f.location, err))
	case try >= f.tries:
		return fmt.Errorf("%s: %w", f.location, err)
	}
	return flow.Sleep(f.ctx, flow.OutageBackoff(try))
}

// retry calls attempt until it succeeds, or there is no use in trying again.
func (f *fetcher) retry(attempt func() error) error {
	for try := 1; ; try++ {
		err := attempt()
		if err == nil {
			return nil
		}
		if err := f.again(try, err); err != nil {
			return err
		}
	}
}

// retryWatched is retry for an attempt whose context ends if it stops calling alive.
func (f *fetcher) retryWatched(attempt func(ctx context.Context, alive func()) error) error {
	return f.retry(func() error {
		w := f.watch()
		defer w.close()
		return w.explain(attempt(w.ctx, w.arm))
	})
}

// watch cancels a request once it has been armed for too long.
type watch struct {
	ctx     context.Context
	cancel  context.CancelFunc
	timer   *time.Timer
	silence time.Duration
}

func (f *fetcher) watch() *watch {
	w := &watch{silence: f.silence}
	w.ctx, w.cancel = context.WithCancel(f.ctx)
	w.timer = time.AfterFunc(w.silence, w.cancel)
	return w
}

func (w *watch) arm()   { w.timer.Reset(w.silence) }
func (w *watch) close() { w.timer.Stop(); w.cancel() }

// explain tells silence from other failures.
func (w *watch) explain(err error) error {
	if err == nil || w.ctx.Err() == nil {
		return err
	}
	return networkError(fmt.Errorf("the server sent nothing for %s", w.silence))
}

// reply is a response that is being read.
type reply struct {
	body  io.ReadCloser
	watch *watch

	ranged   bool
	at, size int64  // the offset of the next byte, and the size of the whole object or -1
	etag     string // only if it vouches for every byte
	modified string // only if that second was over when the server answered
}

// request makes one try.
func (f *fetcher) request(span string) (*reply, error) {
	w := f.watch()
	body, header, err := f.server.get(w.ctx, span)
	if err = w.explain(err); err != nil {
		w.close()
		return nil, err
	}
	w.timer.Stop()
	r := &reply{body: body, watch: w, size: -1}
	if contentRange := header.Get("Content-Range"); contentRange != "" {
		var last int64
		if _, err := fmt.Sscanf(contentRange, "bytes %d-%d/%d", &r.at, &last, &r.size); err != nil {
			r.close()
			return nil, flow.Hint(fmt.Errorf("the server's range %q cannot be used", contentRange), downloadFirst)
		}
		r.ranged = true
	} else if size, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64); err == nil {
		r.size = size
	}
	if etag := header.Get("ETag"); !strings.HasPrefix(etag, "W/") {
		if r.etag = etag; !utf8.ValidString(etag) { // a run's state is JSON, which would hold another one
			r.etag = strconv.Quote(etag)
		}
	}
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	if now, _ := http.ParseTime(header.Get("Date")); err == nil && modified.Before(now) {
		r.modified = modified.Format(time.RFC3339)
	}
	return r, nil
}

// version is empty if the server gives no means of telling one version from the next.
func (r *reply) version() string {
	switch {
	case r.size < 0:
		return ""
	case r.etag != "":
		return fmt.Sprintf("%d bytes, ETag %s", r.size, r.etag)
	case r.modified != "":
		return fmt.Sprintf("%d bytes, modified %s", r.size, r.modified)
	}
	return ""
}

// Read counts silence only while it waits: a reader may rightly pause for long.
func (r *reply) Read(b []byte) (int, error) {
	r.watch.arm()
	n, err := r.body.Read(b)
	r.watch.timer.Stop()
	r.at += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.watch.explain(networkError(err))
	}
	return n, err
}

func (r *reply) close() {
	r.body.Close()
	r.watch.close()
}
