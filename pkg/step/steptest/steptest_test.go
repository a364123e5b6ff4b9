package steptest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// spy catches the failure of a check.
type spy struct {
	testing.TB
	failure string
}

func (s *spy) Fatal(args ...any) { s.Fatalf("%s", fmt.Sprint(args...)) }

func (s *spy) Fatalf(format string, args ...any) {
	s.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func fails(t *testing.T, want string, check func(testing.TB)) {
	t.Helper()
	s := &spy{TB: t}
	var running sync.WaitGroup
	running.Go(func() { check(s) })
	if running.Wait(); !strings.Contains(s.failure, want) {
		t.Errorf("the check said %q, want %q", s.failure, want)
	}
}

var copyLines = step.Chunk("copy", func(r file.Range) step.Pipeline {
	bytesOf := func(_ context.Context, line file.Line) ([]byte, error) { return line.Bytes, nil }
	return step.Pipe(file.Lines(r), bytesOf, step.WriterFunc[[]byte](nil))
}).With(step.Options{ChunkItems: 2})

func sevenLines(t *testing.T) file.Range {
	path := filepath.Join(t.TempDir(), "lines.txt")
	if err := os.WriteFile(path, []byte("a\nb\nc\nd\ne\nf\ng\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return file.Range{Input: file.Input{Location: path}}
}

func TestRunReadsAFileThroughCrashes(t *testing.T) {
	t.Parallel()
	got := steptest.Run[[]byte](t, copyLines, sevenLines(t), steptest.Options{CrashBeforeCommit: []int{2, 2}, CrashAfterCommit: []int{3, 99}})
	const want = "[[a b] [c d] [e f] [g]] 4 3 <nil>"
	if all := fmt.Sprintf("%s %d %d %v", got.Chunks, got.Commits, got.Crashes, got.Err); all != want {
		t.Errorf("got %s, want %s", all, want)
	}
}

func TestRunRefusesMisuse(t *testing.T) {
	t.Parallel()
	lines := sevenLines(t)
	fails(t, "writes [][]uint8", func(t testing.TB) { steptest.Run[string](t, copyLines, lines, steptest.Options{}) })
	fails(t, "not a flow", func(t testing.TB) { steptest.Run[int](t, step.Step[int]{}, 0, steptest.Options{}) })
	fails(t, "negative", func(t testing.TB) {
		steptest.Run[int](t, copyLines.With(step.Options{ChunkItems: -1}), lines, steptest.Options{})
	})
}

// digits reads 0 to 4 and rejects 2, with the flaw that it is given.
type digits struct {
	flaw      string
	from, at  int
	ownBuffer [1]byte
}

func (d *digits) Open(_ context.Context, _ *step.Env, from int) error {
	if d.flaw != "starts over" {
		d.from, d.at = from, from
	}
	return nil
}

func (d *digits) Read(ctx context.Context) ([]byte, error) {
	if d.at >= 5 {
		return nil, step.ErrEnd
	}
	d.ownBuffer[0] = '0' + byte(d.at)
	if d.at++; d.at == 3 {
		return nil, step.Reject(os.ErrInvalid)
	} else if d.flaw == "reuses its buffer" {
		return d.ownBuffer[:], nil
	}
	return step.Keep(ctx, d.ownBuffer[:]), nil
}

func (d *digits) Checkpoint() int {
	switch d.flaw {
	case "saves the end of the page":
		return d.at + d.at%2
	case "counts from where it opened":
		return d.at - d.from
	}
	return d.at
}

func (d *digits) Close() error { return nil }

func TestCheckReaderTellsSoundFromFlawed(t *testing.T) {
	t.Parallel()
	check := func(t testing.TB, flaw string) [][]byte {
		return steptest.CheckReader(t, steptest.Env(t), func() step.Reader[[]byte, int] { return &digits{flaw: flaw} })
	}
	if got := fmt.Sprintf("%s", check(t, "")); got != "[0 1 3 4]" {
		t.Errorf("items = %s", got)
	}
	for _, flaw := range []string{"starts over", "reuses its buffer", "saves the end of the page", "counts from where it opened"} {
		fails(t, "reopened at", func(t testing.TB) { check(t, flaw) })
	}
}

// journal appends to a shared list and ends it with a footer, with the flaw that it is given.
type journal struct {
	flaw     string
	lines    *[]string
	buffered []string
}

func (j *journal) Open(_ context.Context, _ *step.Env, from int) error {
	if j.flaw != "keeps what did not commit" {
		*j.lines = (*j.lines)[:min(from, len(*j.lines))]
	}
	return nil
}

func (j *journal) Write(_ context.Context, _ pgx.Tx, items []string) error {
	if j.flaw == "flushes only on Close" {
		j.buffered = append(j.buffered, items...)
	} else {
		*j.lines = append(*j.lines, items...)
	}
	return nil
}

func (j *journal) Finish(ctx context.Context) error {
	if j.flaw != "repeats its footer" && slices.Contains(*j.lines, "end") {
		return nil
	}
	return j.Write(ctx, nil, []string{"end"})
}

func (j *journal) Checkpoint() int { return len(*j.lines) + len(j.buffered) }
func (j *journal) Close() error    { *j.lines = append(*j.lines, j.buffered...); return nil }

func TestCheckWriterTellsSoundFromFlawed(t *testing.T) {
	t.Parallel()
	check := func(t testing.TB, flaw string) string {
		return steptest.CheckWriter(t, [][]string{{"a", "b"}, {"c"}}, func() steptest.Target[string, int, string] {
			var lines []string
			return steptest.Target[string, int, string]{
				Env:    steptest.Env(t),
				Writer: func() step.Writer[string, int] { return &journal{flaw: flaw, lines: &lines} },
				Output: func() string { return strings.Join(lines, " ") },
			}
		})
	}
	if got := check(t, ""); got != "a b c end" {
		t.Errorf("output = %q", got)
	}
	for _, flaw := range []string{"keeps what did not commit", "flushes only on Close", "repeats its footer"} {
		fails(t, "reopened at", func(t testing.TB) { check(t, flaw) })
	}
}
