// Package rig runs the real manager and worker against real servers, breaks things
// at chosen moments, and checks what comes out.
//
// A package that uses it declares:
//
//	func TestMain(m *testing.M) { rig.Main(m) }
package rig

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/internal/embedded"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

// Patience bounds every wait. It is there to name a hang, not to time anything.
const Patience = 90 * time.Second

// Root is the folder of the module. It is set by [Main].
var Root string

// Main builds the programs, runs a package's tests and exits.
func Main(m *testing.M) {
	embedded.Dispatch()
	dispatchNATS()
	// The tests mostly wait for leases to lapse, so the number of cores is the wrong
	// default. The command line is parsed later, and wins.
	err := flag.Set("test.parallel", "8")
	if err == nil {
		err = build()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		os.Exit(1)
	}
	pgtest.Main(m)
}

// OverlayVariable may name a file for go build -overlay, to test altered programs. They are built beside it.
const OverlayVariable = "WINDROW_RIG_OVERLAY"

// BinFolder holds the programs. It is kept between runs and shared by the packages, so that they are linked once.
func BinFolder() string {
	if overlay := os.Getenv(OverlayVariable); overlay != "" {
		return filepath.Dir(overlay)
	}
	return filepath.Join(Root, ".cache", "rig")
}

func build() error {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("find the module: %w", err)
	}
	Root = filepath.Dir(strings.TrimSpace(string(goMod)))
	// Of packages that are tested at the same time, the first builds and the others find nothing to do.
	if err := os.MkdirAll(BinFolder(), 0o755); err != nil {
		return err
	}
	folder, err := os.Open(BinFolder())
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", BinFolder(), err)
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-overlay="+os.Getenv(OverlayVariable),
		"-o", BinFolder()+"/", "./cmd/manager", "./cmd/worker", "./integration/rig/"+customProgram)
	cmd.Dir = Root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, out)
	}
	return nil
}

// DependOnSources keeps go test from reusing a result after the programs have
// changed: its cache knows only of what a test imports or looks at.
func DependOnSources(t testing.TB) {
	t.Helper()
	Must(t, statSources())
}

var statSources = sync.OnceValue(func() error {
	return filepath.WalkDir(Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != Root && (entry.Name()[0] == '.' || entry.Name() == "bin") {
			return fs.SkipDir
		}
		if errors.Is(err, fs.ErrNotExist) { // removed meanwhile
			return nil
		}
		return err
	})
})

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until check returns nil, and otherwise ends the test with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still, after %s: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}
