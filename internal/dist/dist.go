// Package dist makes the release archives. An archive is laid out as a prefix such as
// /usr/local is, so unpacking it into one installs the programs and their completions.
package dist

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"
)

// Programs are the commands in an archive, each from the folder of its name under cmd.
var Programs = []string{"manager", "worker"}

// completionPaths are where each shell looks, under a prefix, for a program's completions.
var completionPaths = map[string]string{
	"bash": "share/bash-completion/completions/%s",
	"zsh":  "share/zsh/site-functions/_%s",
	"fish": "share/fish/vendor_completions.d/%s.fish",
}

const manualFolder = "share/doc/windrow"

var manual = []string{"README.md", "CHANGELOG.md", "LICENSE", "docs", "examples/jobfile"}

// A Release writes the archives of one version.
type Release struct {
	version, folder string
	shared          map[string][]byte // what all archives hold, by path
	checksums       bytes.Buffer
}

// New starts a release in folder, in place of any earlier one. It takes the manual from
// source, and asks the programs in native, which must run here, for their completions.
func New(ctx context.Context, folder, version string, source fs.FS, native string) (*Release, error) {
	r := &Release{version: version, folder: folder, shared: map[string][]byte{manualFolder + "/VERSION": []byte(version + "\n")}}
	for _, root := range manual {
		err := fs.WalkDir(source, root, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				r.shared[path.Join(manualFolder, name)], err = fs.ReadFile(source, name)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	for _, program := range Programs {
		for shell, place := range completionPaths {
			script, err := exec.CommandContext(ctx, filepath.Join(native, program), "completion", shell).Output()
			if err != nil {
				return nil, fmt.Errorf("%s completion %s: %w", program, shell, err)
			}
			r.shared[fmt.Sprintf(place, program)] = script
		}
	}
	return r, r.clear()
}

// clear removes earlier archives, which the new checksums would not cover.
func (r *Release) clear() error {
	err := os.MkdirAll(r.folder, 0o755)
	earlier, _ := fs.Glob(os.DirFS(r.folder), "windrow-*.tar.gz") // the pattern is well formed
	for _, name := range earlier {
		err = errors.Join(err, os.Remove(filepath.Join(r.folder, name)))
	}
	return errors.Join(err, r.writeChecksums())
}

// Add packs the programs in bin as the archive for a platform, and returns its path.
func (r *Release) Add(goos, goarch, bin string) (string, error) {
	files := maps.Clone(r.shared)
	for _, program := range Programs {
		code, err := os.ReadFile(filepath.Join(bin, program))
		if err != nil {
			return "", err
		}
		files["bin/"+program] = code
	}
	top := fmt.Sprintf("windrow-%s-%s-%s", r.version, goos, goarch)
	var archive bytes.Buffer
	if err := pack(&archive, top, files); err != nil {
		return "", err
	}
	name := filepath.Join(r.folder, top+".tar.gz")
	if err := os.WriteFile(name, archive.Bytes(), 0o644); err != nil {
		return "", err
	}
	fmt.Fprintf(&r.checksums, "%x  %s\n", sha256.Sum256(archive.Bytes()), filepath.Base(name))
	return name, r.writeChecksums()
}

func (r *Release) writeChecksums() error {
	return os.WriteFile(filepath.Join(r.folder, "SHA256SUMS"), r.checksums.Bytes(), 0o644)
}

// fixedTime makes the same sources give the same bytes. It is not the epoch, of which tar warns.
var fixedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// pack writes no entries for folders: tar would give their mode to those that the prefix already has.
func pack(out io.Writer, top string, files map[string][]byte) error {
	packed := gzip.NewWriter(out)
	archive := tar.NewWriter(packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: path.Join(top, name), Size: int64(len(files[name])), Mode: 0o644, ModTime: fixedTime}
		if path.Dir(name) == "bin" {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), packed.Close())
}
