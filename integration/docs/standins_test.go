package docs

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/dist"
)

// furnish gives a site the files that the pages name.
func furnish(t *testing.T, s rig.Site) {
	t.Helper()
	rig.Must(t, os.CopyFS(s.Dir, os.DirFS("testdata")))
	rig.Must(t, os.CopyFS(filepath.Join(s.Dir, "examples"), os.DirFS(filepath.Join(rig.Root, "examples"))))
	rig.Must(t, os.Mkdir(filepath.Join(s.Dir, "daily"), 0o755))
	for _, name := range []string{"snapshot.json", "arxiv-metadata-oai-snapshot.json"} {
		s.Write(name, rig.Snapshot(t, 1, 40))
	}
	for packed, plain := range map[string]string{
		"orders-1.csv.gz": "orders.csv", "daily/1.jsonl.gz": "changes.jsonl", "snapshot.json.gz": "snapshot.json",
	} {
		content, err := os.ReadFile(filepath.Join(s.Dir, plain))
		rig.Must(t, err)
		var out bytes.Buffer
		packer := gzip.NewWriter(&out)
		_, err = packer.Write(content)
		rig.Must(t, errors.Join(err, packer.Close()))
		s.Write(packed, out.Bytes())
	}
}

func serve(t *testing.T, handler http.Handler) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// webServer serves the reader's folder.
func (r *reader) webServer() string { return serve(r.t, http.FileServer(http.Dir(r.Dir))) }

// bucket holds the snapshot.
func (r *reader) bucket() string {
	store, snapshot := s3mem.New(), rig.Snapshot(r.t, 1, 40)
	rig.Must(r.t, store.CreateBucket("bucket"))
	_, err := store.PutObject("bucket", "snapshot.json", map[string]string{"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}, bytes.NewReader(snapshot), int64(len(snapshot)), nil)
	rig.Must(r.t, err)
	r.variables += "export AWS_REGION=test AWS_ENDPOINT_URL=" + serve(r.t, gofakes3.New(store).Server()) + "\n"
	return "s3://bucket"
}

// makeDist is make dist with the programs that the tests have built, as static ones would take minutes to compile.
// .ci/run does it with those.
func makeDist(t *testing.T, s rig.Site) {
	t.Helper()
	files, err := release()
	rig.Must(t, err)
	rig.Must(t, os.CopyFS(filepath.Join(s.Dir, "dist"), files))
}

// release is packed once. The folder holds an earlier archive, which must not stay.
var release = sync.OnceValues(func() (fs.FS, error) {
	folder := filepath.Join(rig.Root, ".cache", "docs-dist")
	if err := errors.Join(os.MkdirAll(folder, 0o755), os.WriteFile(filepath.Join(folder, "windrow-v0.0.1-linux-amd64.tar.gz"), nil, 0o644)); err != nil {
		return nil, err
	}
	r, err := dist.New(context.Background(), folder, "v1.2.3", os.DirFS(rig.Root), rig.BinFolder())
	if err == nil {
		_, err = r.Add("linux", "amd64", rig.BinFolder())
	}
	return os.DirFS(folder), err
})
