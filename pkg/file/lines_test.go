package file

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func inputOf(t testing.TB, content string) Input {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	noError(t, os.WriteFile(path, []byte(content), 0o600))
	in, err := describe(t.Context(), steptest.Env(t), Input{Location: path})
	noError(t, err)
	return in
}

func gzipOf(t testing.TB, content string) string {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(content))
	noError(t, errors.Join(err, w.Close()))
	return packed.String()
}

func showLine(offset int64, text string, open bool) string {
	return fmt.Sprintf("%d: %d bytes %.9q…%q open=%v", offset, len(text), text, text[max(len(text)-9, 0):], open)
}

// plainLines is what Lines should make of content, worked out the slow way.
func plainLines(content string, limit int) (shown []string) {
	rest := strings.TrimPrefix(content, "\ufeff")
	offset := int64(len(content) - len(rest))
	for line := range strings.Lines(rest) {
		text, ended := strings.CutSuffix(line, "\n")
		switch text = strings.TrimSuffix(text, "\r"); {
		case strings.Trim(text, " \t\r") == "":
		case len(text) > limit:
			shown = append(shown, fmt.Sprint(offset, ": too long"))
		default:
			shown = append(shown, showLine(offset, text, !ended))
		}
		offset += int64(len(line))
	}
	return shown
}

// linesIn reads a single range line by line, and skims most lines of several.
func linesIn(t *testing.T, env *step.Env, ranges ...Range) (shown []string) {
	t.Helper()
	r := Concat(Ranges(ranges), Lines)
	located, _ := r.(step.Located)
	noError(t, r.Open(t.Context(), env, Position[Offset]{}))
	defer r.Close()
	skimmer, _ := r.(Skimmer[Line])
	for {
		skimmer.Skim(func(line Line) bool {
			if len(ranges) == 1 || line.Offset%5 == 0 {
				return false
			}
			shown = append(shown, showLine(line.Offset, string(line.Bytes), line.Open))
			return true
		})
		switch line, err := r.Read(t.Context()); {
		case err == nil:
			shown = append(shown, showLine(line.Offset, string(line.Bytes), line.Open))
		case errors.Is(err, step.ErrEnd):
			return shown
		case strings.Contains(err.Error(), "longer than the limit"):
			shown = append(shown, fmt.Sprint(located.Origin().Position, ": too long"))
		default:
			t.Fatal(err)
		}
	}
}

// checkSplits reads content, plain and packed, in two ranges for each of cuts.
func checkSplits(t *testing.T, content string, limit int, cuts []int64) {
	t.Helper()
	env, want := steptest.Env(t), plainLines(content, limit)
	env.Engine.Settings.MaxRecordBytes = limit
	for _, in := range []Input{inputOf(t, content), inputOf(t, gzipOf(t, content))} {
		if got := linesIn(t, env, Range{Input: in}); !slices.Equal(got, want) {
			t.Fatalf("%.40q %s:\n got %q\nwant %q", content, in.Packing, got, want)
		}
		for _, cut := range cuts {
			if got := linesIn(t, env, Range{Input: in, End: cut}, Range{Input: in, Start: cut}); !slices.Equal(got, want) {
				t.Fatalf("%.40q %s, cut at %d:\n got %q\nwant %q", content, in.Packing, cut, got, want)
			}
		}
		steptest.CheckReader(t, env, func() step.Reader[Line, Offset] { return Lines(Range{Input: in}) })
	}
}

func TestLinesSplitAtEveryByte(t *testing.T) {
	t.Parallel()
	for _, content := range []string{
		"", "\n", "a", "\ufeff", "\ufeff\n", "\ufeffa\r\nb\r\n", "a\n\ufeffb\n", "\n\na\n \t\r\n\r\n b \nc\r", "a\rb\r\r\né\n",
		"12345678\r\n123456789\n1\n\n1234567890123", "\ufeff12345678\n", "a\nb\r\nc\n\nd\n123456789\n e\nf\r\r\ng\nh",
	} {
		var cuts []int64
		for cut := range int64(len(content)) {
			cuts = append(cuts, cut+1)
		}
		checkSplits(t, content, 8, cuts)
	}
}

func TestLinesLongerThanTheBuffer(t *testing.T) {
	t.Parallel()
	const limit = readBuffer + 100
	long := func(n int) string { return "<" + strings.Repeat("x", n-2) + ">" }
	for _, content := range []string{
		"\ufeff" + long(limit) + "\r\na\n" + long(limit+1) + "\nb\n" + long(readBuffer),
		long(readBuffer-1) + "\r\n" + long(3*readBuffer) + "\nc\n" + long(2*readBuffer),
	} {
		cuts, end := []int64{1, readBuffer}, int64(0)
		for line := range strings.Lines(content) {
			end += int64(len(line))
			cuts = append(cuts, end-1, end, end+1)
		}
		checkSplits(t, content, limit, cuts)
	}
}

func TestAnyNumberOfPartitionsGivesTheSameLines(t *testing.T) {
	t.Parallel()
	var content string
	for i := range 30 {
		content += strings.Repeat(fmt.Sprint(i), 1+i*i%17) + "\n"
	}
	env := steptest.Env(t)
	inputs := []Input{inputOf(t, "a"), inputOf(t, ""), inputOf(t, content), inputOf(t, gzipOf(t, "b\nc\n")), {Location: inputOf(t, "d\n").Location}}
	want := slices.Concat(plainLines("a", 99), plainLines(content, 99), plainLines("b\nc\n", 99), plainLines("d\n", 99))
	for n := 1; n <= 40; n++ {
		env.Grid, env.Engine.Settings.Partitions = n, n
		ranges, err := Split(t.Context(), env, inputs...)
		noError(t, err)
		parts, err := SplitMany(t.Context(), env, inputs...)
		noError(t, err)
		if got := linesIn(t, env, ranges...); !slices.Equal(got, want) || !slices.Equal(slices.Concat(parts...), ranges) || len(parts) > n {
			t.Fatalf("%d partitions: %d parts, lines %q", n, len(parts), got)
		}
	}
	if got := steptest.CheckReader(t, env, func() step.Reader[Line, Position[Offset]] { return Concat(Whole(inputs...), Lines) }); len(got) != len(want) {
		t.Errorf("%d lines, want %d", len(got), len(want))
	}
}

func TestSplitManyFollowsTheBytes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ files, size, parts int }{{0, 0, 0}, {3, 10, 1}, {10_000, 100, 4}, {1, 100 << 20, 4}, {1, 640 << 20, 12}, {1, 1 << 30, 16}} {
		parts, err := SplitMany(t.Context(), steptest.Env(t), slices.Repeat([]Input{{Version: "1", Size: int64(c.size)}}, c.files)...)
		if err != nil || len(parts) != c.parts || slices.Concat(parts...).Size() != int64(c.files*c.size) {
			t.Errorf("%+v: %d parts, %v", c, len(parts), err)
		}
	}
}

func TestLinesRefusesAChangedFile(t *testing.T) {
	t.Parallel()
	in := inputOf(t, "a\nb\n")
	noError(t, os.WriteFile(in.Location, []byte("new\na\nb\n"), 0o600))
	if err := Lines(Range{Input: in}).Open(t.Context(), steptest.Env(t), Offset{Byte: 2}); !errors.Is(err, flow.ErrDeclined) {
		t.Errorf("Open = %v", err)
	}
}
