package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
)

// cached creates the file at path with write, unless it exists. The file gets its name only when it is whole.
func cached(path string, write func(io.Writer) error) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	draft := path + ".part"
	file, err := os.Create(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return os.Rename(draft, path)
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

func pullIntoCache(path string) error {
	return reading(path, func(file *os.File) error {
		_, err := io.Copy(io.Discard, file)
		return err
	})
}
