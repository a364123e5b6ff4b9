package file_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

type copyParams struct {
	In      []file.Input `json:"in"`
	Out     string       `json:"out"`
	Unsaved bool         `json:"unsaved"`
}

type numbered struct {
	N int `json:"n"`
}

func TestWholeJobHidesItsSplitAndItsFailure(t *testing.T) {
	t.Parallel()
	const total, limit = 100, 30
	var inputs []file.Input
	var lines []string
	for folder := t.TempDir(); len(lines) < total; {
		start := len(lines)
		for range 10 {
			lines = append(lines, fmt.Sprintf("{\"n\":%d}\n", len(lines)))
		}
		inputs = append(inputs, file.Input{Location: filepath.Join(folder, fmt.Sprint(start))})
		if err := os.WriteFile(inputs[len(inputs)-1].Location, []byte(strings.Join(lines[start:], "")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var broken atomic.Bool
	process := func(_ context.Context, item numbered) (numbered, error) {
		if item.N == 65 && broken.Load() {
			return item, errors.New("broken")
		}
		return item, nil
	}
	copying := job.New("copy", file.Publish(
		func(_ context.Context, _ *step.Env, p copyParams) (file.Output, error) {
			return file.Output{Path: p.Out, ItemLimit: limit, Manifest: true, Unsaved: p.Unsaved}, nil
		},
		partition.Each(
			func(ctx context.Context, env *step.Env, p copyParams) ([]file.Ranges, error) {
				return file.SplitMany(ctx, env, p.In...)
			},
			step.Chunk("copy", func(part file.Ranges) step.Pipeline {
				return step.Pipe(file.JSONLines[numbered](part), process, file.Rolling(file.AppendJSONLine[numbered]))
			})),
	)).With(job.Options{Repeatable: true})

	db := windrowtest.Database(t)
	for partitions, name := range map[int]string{1: "out.jsonl", 3: "out.jsonl.gz", 17: "out.jsonl.zst"} {
		folder := t.TempDir()
		params := copyParams{In: inputs, Out: filepath.Join(folder, name), Unsaved: partitions == 3}
		run := func() (windrow.Report, error) {
			return windrowtest.Run(t, db, copying, params, windrow.Partitions(partitions), windrow.ChunkSize(4))
		}
		broken.Store(true)
		if _, err := run(); err == nil || !strings.Contains(err.Error(), "broken") {
			t.Fatalf("the broken run: %v", err)
		}
		if shown, _ := filepath.Glob(filepath.Join(folder, "out*")); len(shown) > 0 {
			t.Fatalf("a failed run shows %q", shown)
		}
		broken.Store(false)
		if report, err := run(); err != nil || report.Step("copy").Counts != (step.Counts{Read: total, Written: total}) {
			t.Fatalf("the resumed run: %+v, %v", report, err)
		}

		var manifest file.Manifest
		raw, err := os.ReadFile(params.Out + ".manifest.json")
		if err = errors.Join(err, json.Unmarshal(raw, &manifest)); err != nil || manifest.Items != total || len(manifest.Files) != 4 {
			t.Fatalf("manifest %s: %v", raw, err)
		}
		for i, got := range manifest.Files {
			part := lines[i*limit : min((i+1)*limit, total)]
			path := filepath.Join(folder, strings.Replace(name, "out", fmt.Sprintf("out-%05d", i+1), 1))
			stored, err := os.ReadFile(path)
			want := file.ManifestFile{Name: filepath.Base(path), Items: int64(len(part)), Bytes: int64(len(stored)), SHA256: fmt.Sprintf("%x", sha256.Sum256(stored))}
			if err != nil || got != want {
				t.Fatalf("manifest entry %+v, want %+v (%v)", got, want, err)
			}
			content, err := file.Open(t.Context(), steptest.Env(t), file.Input{Location: path}, 0)
			if err != nil {
				t.Fatal(err)
			}
			text, err := io.ReadAll(content)
			if err = errors.Join(err, content.Close()); err != nil || string(text) != strings.Join(part, "") || (partitions > 1) == (len(text) == len(stored)) {
				t.Errorf("%s holds %q in %d bytes (%v)", path, text, len(stored), err)
			}
		}
		if left, _ := os.ReadDir(folder); len(left) != 5 {
			t.Errorf("left behind: %v", left)
		}
		if _, err := run(); !errors.Is(err, windrow.ErrRefused) || !strings.Contains(err.Error(), "already exists") {
			t.Errorf("a second run: %v", err)
		}
	}
}

// wrapped hides whatever else its writer can do.
type wrapped struct{ step.Writer[int, file.Rolled] }

// twice writes to two Rolling writers, the second of which has no checkpoint.
type twice struct {
	wrapped
	second step.Writer[int, file.Rolled]
}

func (w twice) Open(ctx context.Context, env *step.Env, from file.Rolled) error {
	return errors.Join(w.wrapped.Open(ctx, env, from), w.second.Open(ctx, env, from))
}

func TestMisusedWriterNeverLosesItemsQuietly(t *testing.T) {
	t.Parallel()
	rolling := func() step.Writer[int, file.Rolled] { return file.Rolling(file.AppendJSONLine[int]) }
	for name, c := range map[string]struct {
		writer  step.Writer[int, file.Rolled]
		unsaved bool
		failure string
	}{
		"wrapped":             {writer: wrapped{rolling()}},
		"wrapped and unsaved": {writer: wrapped{rolling()}, unsaved: true, failure: "must pass Finish on"},
		"two in one step":     {writer: twice{wrapped{rolling()}, rolling()}, failure: "only one"},
		"an encoder that ignores dst": {failure: "must append", writer: file.Rolling(func(_ []byte, n int) ([]byte, error) {
			return fmt.Appendf(nil, "record number %05d\n", n), nil
		})},
	} {
		path := filepath.Join(t.TempDir(), "out.txt")
		output := func(context.Context, *step.Env, step.None) (file.Output, error) {
			return file.Output{Path: path, Unsaved: c.unsaved}, nil
		}
		_, err := windrowtest.Run(t, windrowtest.Database(t), job.New("j", file.Publish(output, step.Chunk("a", func(step.None) step.Pipeline {
			return step.Pipe(step.ReaderFunc(func(_ context.Context, at int) (int, int, error) {
				return at, at + 1, map[int]error{1: step.ErrFilter, 4: step.ErrEnd}[at]
			}), step.Same, c.writer)
		}))), step.None{})
		content, _ := os.ReadFile(path)
		if c.failure == "" && (err != nil || string(content) != "0\n2\n3\n") || c.failure != "" && (content != nil || !strings.Contains(fmt.Sprint(err), c.failure)) {
			t.Errorf("%s: the file holds %q, and the error is %v", name, content, err)
		}
	}
}
