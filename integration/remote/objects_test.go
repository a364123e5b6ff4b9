package remote

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/source"
)

// store is an S3 server behind TLS with one bucket, data. Keys under public/ are open to all.
type store struct {
	t        *testing.T
	url      string
	backend  *s3mem.Backend
	env      map[string]string
	failures atomic.Int64 // how many requests that are not for a start it is yet to fail
}

func newStore(t *testing.T) *store {
	t.Helper()
	s, authority := &store{t: t, backend: s3mem.New()}, issue(t, "authority", nil)
	rig.Must(t, s.backend.CreateBucket("data"))
	s3 := gofakes3.New(s.backend).Server()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch span := r.Header.Get("Range"); {
		case !strings.Contains(r.Header.Get("Authorization"), "Credential=reader/") && !strings.Contains(r.URL.Path, "/public/"):
			w.WriteHeader(http.StatusForbidden) // gofakes3 itself lets anyone in
		case strings.HasSuffix(span, "-") && span != "bytes=0-" && s.failures.Add(-1) >= 0:
			panic(http.ErrAbortHandler)
		default:
			s3.ServeHTTP(w, r)
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{issue(t, "store", authority).Certificate}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	s.url, s.env = server.URL, map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_CA_BUNDLE": authority.certFile, "AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "hunter2",
	}
	return s
}

func (s *store) put(key string, content []byte) string {
	s.t.Helper()
	metadata := map[string]string{"Last-Modified": "Mon, 02 Jan 2006 15:04:05 GMT"}
	_, err := s.backend.PutObject("data", key, metadata, bytes.NewReader(content), int64(len(content)), nil)
	rig.Must(s.t, err)
	return "s3://data/" + key
}

func TestS3Patterns(t *testing.T) {
	s := newStore(t)
	defer setenv(t, s.env)()
	for _, key := range []string{"in/b.csv", "in/a b+é.csv", "in/[a].csv", "in/._a.csv", "in/c.txt", "in/deep/d.csv", "other.csv"} {
		s.put(key, []byte(key))
	}
	for pattern, want := range map[string][]string{
		"in/*.csv": {"in/[a].csv", "in/a b+é.csv", "in/b.csv"}, "*/*/?.csv": {"in/deep/d.csv"}, "*": {"other.csv"},
		"in/[a].csv": {"in/[a].csv"}, "in/c.txt": {"in/c.txt"}, "in/*.json": nil, "in/": nil,
	} {
		found, err := source.Files{}.Find(t.Context(), "s3://data/"+pattern)
		var got []string
		for _, location := range found {
			got = append(got, fetch(t, location))
		}
		if !slices.Equal(got, want) || (flow.HintOf(err) != "") != (want == nil) {
			t.Errorf("%s: %q, %v; want %q", pattern, got, err, want)
		}
	}
	if got := fetch(t, s.put("empty", nil)); got != "" {
		t.Errorf("an empty object holds %q", got)
	}
}

func fetch(t *testing.T, location string) string {
	t.Helper()
	in, err := source.Files{}.Describe(t.Context(), location)
	rig.Must(t, err)
	open, err := source.Files{}.Open(t.Context(), in, 0)
	rig.Must(t, err)
	content, err := io.ReadAll(open)
	rig.Must(t, errors.Join(err, open.Close()))
	return string(content)
}

func TestS3Access(t *testing.T) {
	profiles := save(t, []byte("[work]\naws_access_key_id = reader\naws_secret_access_key = hunter2\n"))
	type settings = map[string]string
	for _, c := range []struct {
		location, want string
		change         settings
	}{
		{"data/a", "<nil>", settings{"AWS_REGION": "eu-west-1"}},
		{"data/a", "<nil>", settings{"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_SHARED_CREDENTIALS_FILE": profiles, "AWS_PROFILE": "work"}},
		{"data/public/a", "<nil>", settings{"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}},
		{"data/a", "access is refused", settings{"AWS_ACCESS_KEY_ID": "stranger"}},
		{"data/a", `profile "play" gives no`, settings{"AWS_ACCESS_KEY_ID": "", "AWS_SHARED_CREDENTIALS_FILE": profiles, "AWS_PROFILE": "play"}},
		{"data/a", "failed to verify certificate", settings{"AWS_CA_BUNDLE": ""}},
		{"data/none", "no such object (404 NoSuchKey)", nil},
		{"none/a", "no such object (404 NoSuchBucket)", nil},
	} {
		s := newStore(t)
		s.put("a", []byte("a"))
		s.put("public/a", []byte("a"))
		for name, value := range c.change {
			s.env[name] = value
		}
		restore := setenv(t, s.env)
		_, err := source.Files{}.Describe(t.Context(), "s3://"+c.location)
		if restore(); !strings.Contains(fmt.Sprint(err), c.want) || err != nil && flow.HintOf(err) == "" {
			t.Errorf("%s with %v: %v, want %q and a hint", c.location, c.change, err, c.want)
		}
	}
}

func TestArxivFromS3WithAWorkerKilled(t *testing.T) {
	objects, s, want := newStore(t), rig.Distributed(t), rig.Arxiv{Content: rig.Snapshot(t, 1, 1000)}
	proxied, proxy := s.Proxied()
	trap, restore := proxy.Hold(rig.MidCopy, rawChunk, 2), setenv(t, objects.env)
	victim, run := proxied.Worker(), runArxiv(s, objects.put("snapshot.json", want.Content))
	awaitMidRun(s, trap, run)
	victim.Kill()
	trap.Release()
	s.Worker()
	restore()
	t.Parallel()
	want.Check(s, run)
	expectRetaken(t, s)
	s.CheckClean()
}

func TestAnOutageOfS3FailsNothing(t *testing.T) {
	objects, s, want := newStore(t), rig.New(t), rig.Arxiv{Content: rig.Snapshot(t, 2, 200)}
	objects.failures.Store(1 << 30)
	restore := setenv(t, objects.env)
	run := runArxiv(s, objects.put("snapshot.json", want.Content))
	restore()
	t.Parallel()
	run.Await("going back to the checkpoint")
	objects.failures.Store(0)
	want.Check(s, run)
}

func TestObjectReplacedInMidRun(t *testing.T) {
	objects, s, content := newStore(t), rig.New(t), rig.Snapshot(t, 3, 400)
	defer setenv(t, objects.env)()
	proxied, proxy := s.Proxied()
	location, trap := objects.put("snapshot.json", content), proxy.Hold(rig.MidCopy, rawChunk, 2)
	run := runArxiv(proxied, location)
	awaitMidRun(s, trap, run)
	edited := bytes.Replace(content, []byte(" the "), []byte(" THE "), 1)
	objects.put("snapshot.json", edited)
	trap.Release()
	run.Exits(exitFailed).Says(location + " has changed")
	if rig.Value[bool](s, `SELECT to_regclass('raw_arxiv_entry') IS NOT NULL`) {
		t.Error("a table was published")
	}
	rig.Arxiv{Content: edited}.Check(s, runArxiv(s, location))
}

func TestPackedArxivOverHTTPS(t *testing.T) {
	if runtime.GOOS == "darwin" {
		t.Skip("macOS takes no authority from SSL_CERT_FILE")
	}
	objects, s, want := newStore(t), rig.New(t), rig.Arxiv{Content: rig.Snapshot(t, 4, 200)}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(want.Content)
	rig.Must(t, errors.Join(err, w.Close()))
	objects.put("public/snapshot.gz", packed.Bytes())
	location := objects.url + "/data/public/snapshot.gz"
	runArxiv(s, location).Exits(exitRefused).Says("certificate", "SSL_CERT_FILE")

	defer setenv(t, map[string]string{"SSL_CERT_FILE": objects.env["AWS_CA_BUNDLE"], "SIGNED": location + "?sig=hunter2"})()
	refused, signed := runArxiv(s, location+"?sig=hunter2").Exits(exitRefused).Says("env:NAME"), runArxiv(s, "env:SIGNED")
	want.Check(s, signed)
	stored := rig.Value[string](s, `SELECT schema_to_xml('windrow', true, false, '')::text`)
	if all := refused.Stderr() + refused.Stdout() + signed.Stderr() + signed.Stdout() + stored; strings.Contains(all, "hunter2") || !strings.Contains(stored, "env:SIGNED") {
		t.Errorf("the signature shows, or the location does not:\n%s", all)
	}
}
