package file

import (
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestVeryLongLinesAreMeasuredBeforeTheyAreHeld(t *testing.T) {
	t.Parallel()
	const limit = 2 * heldUnmeasured
	long := func(n int) string { return "<" + strings.Repeat("x", n-2) + ">" }
	content := long(limit) + "\r\na\n" + long(limit+1) + "\n" + long(2*limit) + "\n" + long(limit-1) + "\nb\n" + long(limit)
	env, want := steptest.Env(t), plainLines(content, limit)
	env.Engine.Settings.MaxRecordBytes = limit
	for _, pack := range []func(string) string{strings.Clone, func(s string) string { return gzipOf(t, s) }} {
		if got := linesIn(t, env, Range{Input: inputOf(t, pack(content))}); !slices.Equal(got, want) {
			t.Errorf("got %q\nwant %q", got, want)
		}
		r := &lineReader{span: Range{Input: inputOf(t, pack(long(2*limit)))}}
		noError(t, r.Open(t.Context(), env, Offset{}))
		if _, err := r.Read(t.Context()); err == nil || len(r.head) > heldUnmeasured+readBuffer {
			t.Errorf("held %d bytes of a line over the limit: %v", len(r.head), err)
		}
		noError(t, r.Close())
	}
}
