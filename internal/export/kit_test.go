package export_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/internal/export"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestMain(m *testing.M) { windrowtest.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func database(t *testing.T, setup string) *pgxpool.Pool {
	t.Helper()
	db := windrowtest.Database(t)
	windrowtest.Exec(t, db, setup)
	return db
}

func run(t *testing.T, db *pgxpool.Pool, spec export.Spec, hooks step.Hooks, options ...windrow.Option) error {
	t.Helper()
	j := job.New("export", export.Step[struct{}]("export", spec)).With(job.Options{Repeatable: true, Hooks: hooks})
	_, err := windrowtest.Run(t, db, j, struct{}{}, options...)
	return err
}

// exported runs spec into a new folder, and returns what each file holds.
func exported(t *testing.T, db *pgxpool.Pool, spec export.Spec, options ...windrow.Option) []string {
	t.Helper()
	spec.Out = filepath.Join(t.TempDir(), spec.Out)
	if err := run(t, db, spec, step.Hooks{}, options...); err != nil {
		t.Fatal(err)
	}
	return contents(t, spec.Out)
}

// contents unpacks the files of an output, which must be just what its manifest says.
func contents(t *testing.T, out string) (texts []string) {
	t.Helper()
	var manifest file.Manifest
	if err := json.Unmarshal(must(os.ReadFile(out+".manifest.json")), &manifest); err != nil {
		t.Fatal(err)
	}
	if entries := must(os.ReadDir(filepath.Dir(out))); len(entries) != len(manifest.Files)+1 {
		t.Errorf("the folder holds %v, and the manifest %v", entries, manifest.Files)
	}
	for _, f := range manifest.Files {
		data := must(os.ReadFile(filepath.Join(filepath.Dir(out), f.Name)))
		if sum := fmt.Sprintf("%x", sha256.Sum256(data)); sum != f.SHA256 || int64(len(data)) != f.Bytes {
			t.Errorf("%s has %d bytes and the checksum %s; the manifest says %+v", f.Name, len(data), sum, f)
		}
		switch filepath.Ext(f.Name) {
		case ".gz":
			data = must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(data)))))
		case ".zst":
			data = must(must(zstd.NewReader(nil)).DecodeAll(data, nil))
		}
		texts = append(texts, string(data))
	}
	return texts
}

// copied is the server's own CSV of a query, with no header.
func copied(t *testing.T, db *pgxpool.Pool, query string) string {
	t.Helper()
	conn := must(db.Acquire(t.Context()))
	defer conn.Release()
	var text bytes.Buffer
	must(conn.Conn().PgConn().CopyTo(t.Context(), &text, "SET TimeZone = UTC; COPY ("+query+") TO STDOUT (FORMAT csv)"))
	return text.String()
}

// sameRows compares a CSV file, less its header, with rows.
func sameRows(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := bytes.Split([]byte(got), []byte("\n"))[1:], bytes.Split([]byte(want), []byte("\n"))
	for i := range min(len(gotLines), len(wantLines)) {
		if !bytes.Equal(gotLines[i], wantLines[i]) {
			t.Fatalf("line %d is\n%s\nwant\n%s", i+2, gotLines[i], wantLines[i])
		}
	}
	if len(gotLines) != len(wantLines) {
		t.Fatalf("got %d lines, want %d", len(gotLines)-1, len(wantLines)-1)
	}
}
