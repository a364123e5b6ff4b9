package source

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

// site serves one object, in the manner of one kind of server.
type site struct {
	noRanges, noETag, noTime, noLength bool

	content  atomic.Pointer[[]byte]
	edition  atomic.Int64
	requests atomic.Int64
	// A response that has sent cutAfter bytes ends; if silent, it hangs instead.
	cutAfter atomic.Int64
	silent   bool
	down     atomic.Bool
}

func (s *site) put(content []byte) {
	s.content.Store(&content)
	s.edition.Add(1)
}

func (s *site) start(t *testing.T, content []byte) string {
	t.Helper()
	s.put(content)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return server.URL + "/input"
}

func (s *site) describe(t *testing.T, content []byte) flow.Input {
	t.Helper()
	in, err := Files{}.Describe(t.Context(), s.start(t, content))
	check(t, err)
	return in
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.requests.Add(1); s.down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	modified := time.Unix(s.edition.Load(), 0)
	if s.noTime {
		modified = time.Now().Add(time.Minute)
	}
	if w.Header().Set("ETag", fmt.Sprintf(`"%d"`, s.edition.Load())); s.noETag {
		w.Header().Set("ETag", `W/"same"`)
	}
	if s.noRanges {
		r.Header.Del("Range")
	}
	if left := s.cutAfter.Load(); left > 0 {
		w = &cutter{w, r.Context(), int(left), s.silent}
	}
	if s.noLength {
		_ = http.NewResponseController(w).Flush()
	}
	http.ServeContent(w, r, "input.csv", modified, bytes.NewReader(*s.content.Load()))
}

type cutter struct {
	http.ResponseWriter
	ctx    context.Context
	left   int
	silent bool
}

func (c *cutter) Write(b []byte) (int, error) {
	n, err := c.ResponseWriter.Write(b[:min(len(b), c.left)])
	if c.left -= n; c.left > 0 {
		return n, err
	}
	if _ = http.NewResponseController(c.ResponseWriter).Flush(); c.silent {
		<-c.ctx.Done()
	}
	panic(http.ErrAbortHandler)
}

func TestRemoteTakesFewRequests(t *testing.T) {
	t.Parallel()
	content := noise(3 << 20)
	all := packings(t, content)
	var stored bytes.Buffer
	archive := zip.NewWriter(&stored)
	entry, err := archive.CreateHeader(&zip.FileHeader{Name: "a", Method: zip.Store})
	check(t, err)
	_, err = entry.Write(content)
	check(t, errors.Join(err, archive.Close()))
	all["zip, not deflated"] = stored.Bytes()
	for packing, stored := range all {
		s, extra := &site{}, int64(0)
		if strings.HasPrefix(packing, "zip") {
			extra = 3 // for its directory
		}
		in := s.describe(t, stored)
		if n := s.requests.Swap(0); n > digestSamples+extra || !strings.HasPrefix(packing, in.Packing) || in.Size != int64(len(stored)) {
			t.Errorf("%q is described in %d requests as %+v", packing, n, in)
		}
		for _, offset := range []int{0, 2_000_000, len(content), len(content) + 1} {
			got, err := read(t, in, int64(offset))
			if n := s.requests.Swap(0); err != nil || !bytes.Equal(got, content[min(offset, len(content)):]) || n > 1+extra {
				t.Errorf("%q from %d: %d bytes in %d requests, %v", packing, offset, len(got), n, err)
			}
		}
	}
}

func TestEveryKindOfServerIsReadAndPinned(t *testing.T) {
	t.Parallel()
	for kind := range 16 {
		for _, size := range []int{0, 1, 1<<20 + 1} {
			s := &site{noRanges: kind&1 > 0 || kind&8 > 0, noETag: kind&2 > 0, noTime: kind&4 > 0, noLength: kind&8 > 0}
			content := noise(size)
			in := s.describe(t, content)
			if got, err := read(t, in, int64(size/2)); err != nil || !bytes.Equal(got, content[size/2:]) {
				t.Errorf("kind %d, %+v: %d bytes, %v", kind, in, len(got), err)
			}
			if size > 0 && (in.Packing == unseekable) != (s.noRanges || s.noETag) || size <= 1<<20 && in.Digest != describe(t, content).Digest {
				t.Errorf("kind %d: %+v", kind, in)
			}
			s.put(bytes.Repeat([]byte{'x'}, max(size, 1)))
			if err := Check(t.Context(), Files{}, in); !errors.Is(err, ErrChanged) {
				t.Errorf("kind %d, %+v, replaced: %v", kind, in, err)
			}
		}
	}
}

func TestLargeObjectsOfPoorServers(t *testing.T) {
	t.Parallel()
	content := noise(maxHeld + 100)
	for _, s := range []*site{{noRanges: true}, {noETag: true}, {noRanges: true, noETag: true}} {
		in := s.describe(t, content)
		if got, err := read(t, in, maxHeld); err != nil || !bytes.Equal(got, content[maxHeld:]) || (in.Packing == unseekable) != s.noRanges {
			t.Errorf("%+v: %d bytes, %v", in, len(got), err)
		}
		s.put(content)
		if err := Check(t.Context(), Files{}, in); !errors.Is(err, ErrChanged) {
			t.Errorf("%+v, replaced: %v", in, err)
		}
	}
	copy(content, zipMagic)
	for s, want := range map[*site]string{
		{noETag: true, noTime: true}: "unnoticed", {noRanges: true, noLength: true}: "unnoticed", {noRanges: true}: "sends no ranges",
	} {
		if _, err := (Files{}).Describe(t.Context(), s.start(t, content)); !strings.Contains(fmt.Sprint(err), want) || flow.HintOf(err) != downloadFirst {
			t.Errorf("%v, want %q", err, want)
		}
	}
}

func TestReadingResumes(t *testing.T) {
	t.Parallel()
	content, random := noise(200_000), rand.New(rand.NewPCG(1, 2))
	all := packings(t, content)
	for _, silent := range []bool{false, true} {
		for _, packing := range []string{"", "gzip", "zstd", "zip"} {
			files, cutAfter := Files{}, 1000+random.Int64N(9000)
			if silent {
				files.silence, cutAfter = 500*time.Millisecond, cutAfter+90_000
			}
			t.Run(fmt.Sprintf("%q, silent %v", packing, silent), func(t *testing.T) {
				t.Parallel()
				s := &site{silent: silent}
				in := s.describe(t, all[packing])
				s.cutAfter.Store(cutAfter)
				open, err := files.Open(t.Context(), in, 7)
				check(t, err)
				if got, err := io.ReadAll(open); err != nil || !bytes.Equal(got, content[7:]) || s.requests.Load() < 4 {
					t.Errorf("%d bytes in %d requests, %v", len(got), s.requests.Load(), err)
				}
				check(t, open.Close())
			})
		}
	}
}

func TestWhatAResumeMayMeet(t *testing.T) {
	t.Parallel()
	for packing, stored := range packings(t, noise(2<<20)) {
		for want, fault := range map[error]func(*site, context.CancelFunc){
			ErrChanged:       func(s *site, _ context.CancelFunc) { s.put(stored) },
			flow.ErrOutage:   func(s *site, _ context.CancelFunc) { s.down.Store(true) },
			context.Canceled: func(_ *site, cancel context.CancelFunc) { cancel() },
		} {
			t.Run(packing+" "+want.Error(), func(t *testing.T) {
				t.Parallel()
				s := &site{}
				in := s.describe(t, stored)
				s.cutAfter.Store(1 << 20)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				file, err := Files{}.openStored(ctx, in, 0)
				check(t, err)
				defer file.Close()
				file.(*remoteFile).tries = 2 //nolint:errcheck // it has an ETag
				content := io.NopCloser(io.NewSectionReader(file, 0, in.Size))
				if packing != "" {
					content, err = unpack(file, in)
					check(t, err)
				}
				fault(s, cancel)
				if _, err := io.ReadAll(content); !errors.Is(err, want) || errors.Is(err, io.ErrUnexpectedEOF) {
					t.Errorf("got %v", err)
				}
			})
		}
	}
}

func TestSecretsStayOut(t *testing.T) {
	const secret = "hunter2"
	s := &site{}
	s.put([]byte("content"))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/none":
			http.NotFound(w, r)
		case r.URL.Path == "/circle":
			http.Redirect(w, r, "/circle?sig="+secret, http.StatusFound)
		case r.URL.Path == "/cut":
			panic(http.ErrAbortHandler)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/a?sig="+secret, http.StatusFound)
		case password == secret, r.FormValue("sig") == secret && r.Referer() == "":
			s.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	host := server.Listener.Addr().String()
	t.Setenv("AWS_ENDPOINT_URL_S3", server.URL)
	t.Setenv("SIGNED", server.URL+"/a?sig="+secret)
	t.Setenv("BASIC", "http://me:"+secret+"@"+host+"/a")
	t.Setenv("CUT", server.URL+"/cut?sig="+secret)
	t.Setenv("OTHER", secret)
	for location, want := range map[string]string{
		"env:SIGNED": "", "env:BASIC": "", server.URL + "/moved?download=1": "",
		"env:CUT": "connection failed", "env:OTHER": "does not hold", "env:" + server.URL + "?sig=" + secret: "takes the name",
		server.URL + "/none": "no such object", server.URL + "/a": "access is refused", server.URL + "/circle": "in a circle",
		server.URL + "/a?sig=" + secret: "may be secret", server.URL + "/a?dl=1&x=" + secret: "may be secret",
		"http://me:" + secret + "@" + host: "may be secret", "http://" + host + "/" + secret + "@" + host: "may be secret",
		"http://me:" + secret + "%@" + host: "not well formed", "ftp://me:" + secret + "@" + host: "not supported",
		"s3://id:" + secret + "/x@bucket/a": "cannot hold", "s3://bucket/a?X-Amz-Signature=" + secret: "cannot hold",
	} {
		in, err := Files{}.Describe(t.Context(), location)
		if err == nil {
			_, err = read(t, in, 0)
		}
		found, findErr := Files{}.Find(t.Context(), location)
		if all := fmt.Sprint(in, err, found, findErr); strings.Contains(all, secret) || (err == nil) != (want == "") || !strings.Contains(all, want) {
			t.Errorf("%s: %s, want %q", location, all, want)
		}
	}
}

func TestTheMachinesRoleIsOptIn(t *testing.T) {
	t.Parallel()
	for role, want := range map[string]bool{"": false, "0": false, "1": true} {
		var kinds string
		for _, provider := range (s3Settings{role: role}).providers() {
			kinds += fmt.Sprintf("%T ", provider)
		}
		if strings.Contains(kinds, "IAM") != want {
			t.Errorf("%s=%s gives %s", roleVariable, role, kinds)
		}
	}
}

func TestAnETagThatIsNotUTF8SurvivesBeingStored(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", "\"caf\xe9\"")
		http.ServeContent(w, r, "input.csv", time.Time{}, strings.NewReader("a,b\n"))
	}))
	defer server.Close()
	in, err := Files{}.Describe(t.Context(), server.URL)
	check(t, err)
	stored, err := json.Marshal(in)
	check(t, errors.Join(err, json.Unmarshal(stored, &in)))
	if got, err := read(t, in, 0); err != nil || string(got) != "a,b\n" {
		t.Errorf("%q, %v", got, err)
	}
}
