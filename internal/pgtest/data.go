package pgtest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// packageDir is where go test started us, before any test could change directory.
var packageDir, errPackageDir = os.Getwd()

// SharedData returns the absolute path of a public test file, such as "arxiv/sample.jsonl", and skips the test
// if it is absent. Such files are kept outside the project, under WINDROW_TEST_DATA (default ../shared/data).
// A relative folder starts at the module's root.
func SharedData(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("WINDROW_TEST_DATA")
	if dir == "" {
		dir = filepath.Join("..", "shared", "data")
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(moduleRoot(t), dir)
	}
	path := filepath.Join(dir, name)
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent; set WINDROW_TEST_DATA to the folder that holds %s", path, name)
	}
	check(t, err)
	return path
}

func moduleRoot(t testing.TB) string {
	t.Helper()
	check(t, errPackageDir)
	for dir := packageDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Skipf("%s is outside the module; set WINDROW_TEST_DATA to an absolute path", packageDir)
	return ""
}
