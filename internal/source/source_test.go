package source

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/windrow-batch/windrow/internal/flow"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

func describe(t *testing.T, content []byte) flow.Input {
	t.Helper()
	in, err := Files{}.Describe(t.Context(), save(t, content))
	check(t, err)
	return in
}

func read(t *testing.T, in flow.Input, offset int64) ([]byte, error) {
	t.Helper()
	content, err := Files{}.Open(t.Context(), in, offset)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

// noise does not shrink when it is packed, and so outgrows the buffers.
func noise(n int) []byte {
	content := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

func zipped(t *testing.T, content []byte, names ...string) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range names {
		entry, err := archive.Create(name)
		if err == nil && !strings.HasSuffix(name, "/") {
			_, err = entry.Write(content)
		}
		check(t, err)
	}
	check(t, archive.Close())
	return out.Bytes()
}

// packings returns content in each; gzip and zstd have two members, as cat makes them.
func packings(t *testing.T, content []byte) map[string][]byte {
	t.Helper()
	var gz, zst bytes.Buffer
	for _, half := range [][]byte{content[:len(content)/2], content[len(content)/2:]} {
		encoder, err := zstd.NewWriter(&zst)
		check(t, err)
		for _, w := range []io.WriteCloser{gzip.NewWriter(&gz), encoder} {
			_, err := w.Write(half)
			check(t, errors.Join(err, w.Close()))
		}
	}
	return map[string][]byte{"": content, "gzip": gz.Bytes(), "zstd": zst.Bytes(), "zip": zipped(t, content, "d/", "d/a", "d/.DS_Store", "__MACOSX/d/._a")}
}

func TestOpenAtAnOffset(t *testing.T) {
	t.Parallel()
	content := noise(600_000)
	for packing, stored := range packings(t, content) {
		in := describe(t, stored)
		if in.Packing != packing || in.Size != int64(len(stored)) {
			t.Fatalf("%q is described as %+v", packing, in)
		}
		for _, offset := range []int{0, 1, 300_000, len(content), len(content) + 1} {
			if got, err := read(t, in, int64(offset)); err != nil || !bytes.Equal(got, content[min(offset, len(content)):]) {
				t.Errorf("%q from %d: %d bytes, %v", packing, offset, len(got), err)
			}
		}
	}
}

func TestZstdMayBeginWithASkippableFrame(t *testing.T) {
	t.Parallel()
	stored := append([]byte("\x50\x2a\x4d\x18\x04\x00\x00\x00skip"), packings(t, []byte("content"))["zstd"]...)
	if got, err := read(t, describe(t, stored), 0); err != nil || string(got) != "content" {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestDamageNeverPassesForTheEnd(t *testing.T) {
	t.Parallel()
	content := noise(5000)
	for packing, stored := range packings(t, content) {
		if packing == "" {
			continue
		}
		flipped := bytes.Clone(stored)
		flipped[1000]++
		for _, broken := range [][]byte{stored[:4], stored[:5], stored[:1000], stored[:len(stored)-1], flipped} {
			in, err := Files{}.Describe(t.Context(), save(t, broken))
			if err == nil {
				_, err = read(t, in, 0)
			}
			if !strings.Contains(fmt.Sprint(err), "damaged or incomplete "+packing) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%d of %d bytes of %s: %v", len(broken), len(stored), packing, err)
			}
		}
	}
}

func TestDescribeNamesWhatItRefuses(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	pipe := filepath.Join(folder, "fifo")
	check(t, syscall.Mkfifo(pipe, 0o600))
	for path, want := range map[string]string{
		folder: "is a folder", pipe: "is a pipe", filepath.Join(folder, "none"): "no such file",
		save(t, zipped(t, nil, "a", "b")): "holds 2 files", save(t, zipped(t, nil)): "holds 0 files",
	} {
		if _, err := (Files{}).Describe(t.Context(), path); !strings.Contains(fmt.Sprint(err), want) || flow.HintOf(err) == "" {
			t.Errorf("%v (hint %q), want %q", err, flow.HintOf(err), want)
		}
	}
}

func TestChangeIsNoticed(t *testing.T) {
	t.Parallel()
	for packing, stored := range packings(t, noise(600_000)) {
		in := describe(t, stored)
		open, err := Files{}.Open(t.Context(), in, 0)
		check(t, errors.Join(err, Check(t.Context(), Files{}, in), os.Chtimes(in.Location, time.Time{}, time.Unix(1, 0))))
		_, reading := io.ReadAll(open)
		check(t, open.Close())
		for _, err := range []error{reading, Check(t.Context(), Files{}, in), CheckVersion(t.Context(), Files{}, in)} {
			if !errors.Is(err, ErrChanged) || !errors.Is(err, flow.ErrDeclined) {
				t.Errorf("%q: %v", packing, err)
			}
		}
	}
}

func TestDigestFollowsTheContent(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 16<<10 + 1, 1 << 20, 3 << 20} {
		content := noise(size)
		want := describe(t, content).Digest
		if describe(t, content).Digest != want {
			t.Errorf("%d bytes: a copy has another digest", size)
		}
		for _, at := range []int{0, size - 1} {
			edited := bytes.Clone(content)
			if edited[at]++; describe(t, edited).Digest == want {
				t.Errorf("%d bytes: an edit at %d does not show", size, at)
			}
		}
	}
}

func TestLines(t *testing.T) {
	t.Parallel()
	for packing, stored := range packings(t, []byte("a\r\n\nbc\nd")) {
		got, err := Files{}.Lines(t.Context(), describe(t, stored), []int64{0, 3, 4, 4, 7})
		if want := []int64{1, 2, 3, 3, 4}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: %v, %v; want %v", packing, got, err, want)
		}
	}
}

func TestFind(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	at := func(name string) string { return filepath.Join(folder, name) }
	for _, name := range []string{"b.csv", "a.csv", "[a].csv", "._a.csv", "c.txt"} {
		check(t, os.WriteFile(at(name), nil, 0o600))
	}
	check(t, os.Mkdir(at(".windrow-stage"), 0o700))
	for pattern, want := range map[string][]string{
		"*.csv": {at("[a].csv"), at("a.csv"), at("b.csv")}, "*": {at("[a].csv"), at("a.csv"), at("b.csv"), at("c.txt")},
		".*.csv": {at("._a.csv")}, "[a].csv": {at("[a].csv")}, "*.json": nil, "[": nil,
	} {
		if got, err := (Files{}).Find(t.Context(), at(pattern)); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: %q, %v; want %q", pattern, got, err, want)
		}
	}
}

func TestAClosedInputLeavesOthersAlone(t *testing.T) {
	t.Parallel()
	content := noise(600_000)
	for packing, stored := range packings(t, content) {
		in := describe(t, stored)
		open := func() io.ReadCloser {
			r, err := Files{}.Open(t.Context(), in, 1000)
			check(t, err)
			return r
		}
		closed := open()
		check(t, closed.Close())
		others := []io.ReadCloser{open()} // with the same descriptor and decoder, most likely
		if n, err := closed.Read(make([]byte, 10)); n > 0 || err == nil || errors.Is(err, io.EOF) || closed.Close() == nil {
			t.Errorf("%q: read %d bytes after Close, with %v", packing, n, err)
		}
		for _, r := range append(others, open()) {
			if got, err := io.ReadAll(r); errors.Join(err, r.Close()) != nil || !bytes.Equal(got, content[1000:]) {
				t.Errorf("%q: %d bytes, %v", packing, len(got), err)
			}
		}
	}
}

func TestTheVersionOfAFileIsItsSizeAndTime(t *testing.T) {
	t.Parallel()
	path := save(t, []byte("abc"))
	check(t, os.Chtimes(path, time.Time{}, time.Unix(86400, 5000)))
	if in, err := (Files{}).Describe(t.Context(), path); err != nil || in.Version != "3 bytes, modified 1970-01-02T00:00:00.000005Z" {
		t.Errorf("%+v, %v", in, err)
	}
}

func TestAPathThatCannotBeStoredIsRefused(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "caf\xe9")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Skip("this file system takes only UTF-8:", err)
	}
	check(t, os.WriteFile(filepath.Join(folder, "a.csv"), nil, 0o600))
	t.Chdir(folder)
	for _, pattern := range []string{"a.csv", filepath.Join(filepath.Dir(folder), "*", "*.csv")} {
		if _, err := flow.DescribeAll(t.Context(), Files{}, []string{pattern}); err == nil || !strings.Contains(err.Error(), `caf\xe9/a.csv" is not UTF-8`) {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestADecoderKeepsNothingOfTheInputBefore(t *testing.T) {
	t.Parallel()
	long, short := packings(t, noise(600_000)), packings(t, []byte("short"))
	for packing, fromEnd := range map[string]int{"gzip": 8, "zstd": 4} {
		sound, small := describe(t, long[packing]), describe(t, short[packing])
		long[packing][len(long[packing])-fromEnd]++ // in its checksum
		broken := describe(t, long[packing])
		for range 5 { // a pool need not hand the same decoder back
			check(t, Check(t.Context(), Files{}, sound))
			if _, err := read(t, broken, 0); err == nil || !strings.Contains(err.Error(), "damaged") {
				t.Errorf("%s with a wrong checksum: %v", packing, err)
			}
			halfRead, err := Files{}.Open(t.Context(), sound, 300_000)
			check(t, err)
			check(t, halfRead.Close())
			if got, err := read(t, small, 0); err != nil || string(got) != "short" {
				t.Errorf("%s: %.20q, %v", packing, got, err)
			}
		}
	}
}
