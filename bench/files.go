package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// cached creates the file at path with write, unless it exists.
func cached(path string, write func(io.Writer) error) error {
	if exists(path) {
		return nil
	}
	return writeWhole(path, write)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// writeWhole gives a file its name only when it is whole, even if another benchmark is writing it too.
func writeWhole(path string, write func(io.Writer) error) error {
	draft := fmt.Sprintf("%s.%d.part", path, os.Getpid())
	file, err := os.Create(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return os.Rename(draft, path)
}

// scratchFolder makes an empty folder that any account may enter, such as the server's.
func scratchFolder(dir string) (string, error) {
	folder, err := os.MkdirTemp(dir, "scratch-")
	if err != nil {
		return "", err
	}
	return folder, os.Chmod(folder, 0o755)
}

// fingerprint names a cached file after everything that its content depends on.
func fingerprint(sources ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", sources))
	return fmt.Sprintf("%x", sum[:6])
}

func reading(path string, use func(*os.File) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

func copyFile(w io.Writer, path string) error {
	return reading(path, func(file *os.File) error {
		_, err := io.Copy(w, file)
		return err
	})
}

// pullIntoCache reads a file, or those that match a pattern.
func pullIntoCache(pattern string) error {
	paths, err := filepath.Glob(pattern)
	if exists(pattern) {
		paths, err = []string{pattern}, nil
	}
	for _, path := range paths {
		err = errors.Join(err, copyFile(io.Discard, path))
	}
	return err
}
