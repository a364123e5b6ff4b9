package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestMain(m *testing.M) { windrowtest.Main(m) }

func TestFilesHoldAThousandRows(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if _, err := windrowtest.Run(t, windrowtest.Database(t), squares, params{Out: filepath.Join(dir, "s.csv")}, windrow.Partitions(7)); err != nil {
		t.Fatal(err)
	}
	for i := range 3 {
		want := []byte("n,square\n")
		for n := 1000*i + 1; n <= min(1000*(i+1), 2500); n++ {
			want = fmt.Appendf(want, "%d,%d\n", n, n*n)
		}
		got, err := os.ReadFile(filepath.Join(dir, fmt.Sprintf("s-%05d.csv", i+1)))
		if err != nil || string(got) != string(want) {
			t.Errorf("file %d begins %.40q, and is not as wanted: %v", i+1, got, err)
		}
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 4 {
		t.Errorf("the folder holds %v, want three files and a manifest: %v", entries, err)
	}
}
