package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/windrow-batch/windrow/internal/snapshot"
)

const smallRecords = 2402

// An input is a snapshot on disk.
type input struct {
	path    string
	size    int64
	origin  string // for the report
	version string // changes when the file does
}

func inputAt(path, origin string) (input, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return input{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return input{}, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return input{}, fmt.Errorf("%s is not a file with records in it", path)
	}
	return input{path, info.Size(), origin, fmt.Sprint(path, info.Size(), info.ModTime().UnixNano())}, nil
}

// snapshots makes the inputs that the options ask for.
type snapshots struct{ options }

func (a snapshots) small(ctx context.Context) (input, error) {
	if a.arxiv.smallFile != "" {
		return inputAt(a.arxiv.smallFile, filepath.Base(a.arxiv.smallFile))
	}
	return a.generated(ctx, snapshot.Config{Records: smallRecords}, fmt.Sprintf("%d generated records", smallRecords))
}

func (a snapshots) large(ctx context.Context) ([]input, error) {
	if a.arxiv.file != "" {
		in, err := inputAt(a.arxiv.file, filepath.Base(a.arxiv.file))
		return []input{in}, err
	}
	var inputs []input
	for _, text := range a.arxiv.sizes {
		size, err := humanize.ParseBytes(text)
		if err != nil || size == 0 {
			return nil, fmt.Errorf("--sizes: %q is not a size such as 1GB", text)
		}
		size = max(uint64(float64(size)*a.scale), 1)
		var in input
		if a.arxiv.repeat != "" {
			in, err = a.repeated(ctx, int64(size))
		} else {
			in, err = a.generated(ctx, snapshot.Config{Bytes: int64(size)}, "generated records")
		}
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, in)
	}
	return inputs, nil
}

func (a snapshots) generated(ctx context.Context, cfg snapshot.Config, origin string) (input, error) {
	// A sample stands for the generator's version, so that changing it leaves no stale file in use.
	var sample strings.Builder
	if _, err := snapshot.Write(&sample, snapshot.Config{Records: smallRecords}); err != nil {
		return input{}, err
	}
	return a.made(ctx, origin, fingerprint(sample.String(), fmt.Sprint(cfg)), func(w io.Writer) error {
		_, err := snapshot.Write(w, cfg)
		return err
	})
}

func (a snapshots) repeated(ctx context.Context, size int64) (input, error) {
	source, err := inputAt(a.arxiv.repeat, "")
	if err != nil {
		return input{}, err
	}
	origin := filepath.Base(source.path) + " repeated"
	return a.made(ctx, origin, fingerprint(source.version, fmt.Sprint(size)), func(w io.Writer) error {
		records, err := os.ReadFile(source.path)
		if err != nil {
			return err
		}
		return repeatLines(w, records, size)
	})
}

// repeatLines writes lines over and over, up to the first that reaches size.
func repeatLines(w io.Writer, lines []byte, size int64) error {
	if !bytes.HasSuffix(lines, []byte("\n")) {
		lines = append(lines, '\n')
	}
	for ; size > 0; size -= int64(len(lines)) {
		if size < int64(len(lines)) {
			lines = lines[:int(size)+bytes.IndexByte(lines[size-1:], '\n')]
		}
		if _, err := w.Write(lines); err != nil {
			return err
		}
	}
	return nil
}

// made returns the input cached under key, writing it first if need be.
func (a snapshots) made(ctx context.Context, origin, key string, write func(io.Writer) error) (input, error) {
	if err := ctx.Err(); err != nil {
		return input{}, err
	}
	path := filepath.Join(a.dir, "arxiv-"+key+".json")
	if err := cached(path, write); err != nil {
		return input{}, err
	}
	return inputAt(path, origin)
}
