package load

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
	files "github.com/windrow-batch/windrow/internal/source"
	"github.com/windrow-batch/windrow/pkg/step"
)

// counting notes how often each input is opened.
type counting struct {
	files.Files
	mu     sync.Mutex
	opened map[string]int
}

func (c *counting) Open(ctx context.Context, in flow.Input, offset int64) (io.ReadCloser, error) {
	c.mu.Lock()
	c.opened[filepath.Base(in.Location)]++
	c.mu.Unlock()
	return c.Files.Open(ctx, in, offset)
}

func TestASurveyMadeWhileDescribingIsTheUsualOne(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, content := range map[string]string{
		"a.csv": "id,n\n1,\"2,5\"\n", "b.csv": "Sales by month\n\nid;n\n1;2.5\n", "c.csv": "", "d.csv": `{"id":1,"at":"2024-01-31 10:00"}`,
		"large.csv": "id,n\n" + strings.Repeat("1,2\n", heldBytes/2), "padded.txt": "id, n\n1, 2\n", "page.txt": "<html>",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		patterns []string
		limit    int
		opened   string // unless it fails
	}{
		{[]string{"?.csv"}, 0, "map[]"},
		{[]string{"*.csv"}, 0, "map[large.csv:1]"},
		{[]string{"a.csv", "?.csv"}, 0, "map[a.csv:1 b.csv:1 c.csv:1 d.csv:1]"},
		{[]string{"a.csv"}, 3, "map[a.csv:1]"},
		{[]string{"a.csv", "padded.txt", "page.txt"}, 0, ""},
		{[]string{"page.txt", "padded.txt"}, 0, ""},
	} {
		for i, pattern := range c.patterns {
			c.patterns[i] = filepath.Join(dir, pattern)
		}
		early, from := &loader{name: "load"}, &counting{opened: map[string]int{}}
		inputs, err := early.DescribeAll(t.Context(), from, c.patterns)
		if err != nil {
			t.Fatal(err)
		}
		env := &step.Env{Engine: &flow.Engine{Source: from, Inputs: inputs, Settings: flow.Settings{MaxRecordBytes: c.limit}}}
		got, gotErr := early.survey(t.Context(), env, Inputs{Count: len(inputs)})
		if opened := fmt.Sprint(from.opened); (gotErr != nil) != (c.opened == "") || gotErr == nil && opened != c.opened {
			t.Errorf("%v: opened %s, with %v; want %s", c.patterns, opened, gotErr, c.opened)
		}
		want, wantErr := (&loader{name: "load"}).survey(t.Context(), env, Inputs{Count: len(inputs)})
		if !reflect.DeepEqual(got, want) || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
			t.Errorf("%v: %+v and %v, want %+v and %v", c.patterns, got, gotErr, want, wantErr)
		}
	}
}

func TestARereaderGoesOnPastWhatItHolds(t *testing.T) {
	t.Parallel()
	var text []byte
	for i := 0; len(text) < heldBytes+100; i++ {
		text = fmt.Appendln(text, i)
	}
	for _, size := range []int{heldBytes - 1, heldBytes, heldBytes + 100} {
		path, r := filepath.Join(t.TempDir(), "input"), &rereader{Source: files.Files{}}
		if err := os.WriteFile(path, text[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		in, err := r.describe(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		for _, offset := range []int{7, 0, heldBytes, heldBytes + 1} {
			content, err := r.Open(t.Context(), in, int64(offset))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := io.ReadAll(content); err != nil || content.Close() != nil || !bytes.Equal(got, text[min(offset, size):size]) {
				t.Errorf("%d bytes from %d: %d, %v", size, offset, len(got), err)
			}
		}
	}
}
