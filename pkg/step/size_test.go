package step_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestOnlyChunksOfShortItemsStretch(t *testing.T) {
	t.Parallel()
	for length, want := range map[int][]int{10: {5000, 1000}, 20: {1500, 1500, 1500, 1500}} {
		reader := step.ReaderFunc(func(_ context.Context, at int) (string, int, error) {
			if at == 6000 {
				return "", at, step.ErrEnd
			}
			return strings.Repeat("x", length), at + 1, nil
		})
		s := step.Chunk("s", func(step.None) step.Pipeline { return step.Pipe(reader, step.Same, step.WriterFunc[string](nil)) })
		got := steptest.Run[string](t, s.With(step.Options{ChunkBytes: 30_000, StretchBytes: 50_000}), step.None{}, steptest.Options{})
		var sizes []int
		for _, chunk := range got.Chunks {
			sizes = append(sizes, len(chunk))
		}
		if got.Err != nil || !slices.Equal(sizes, want) {
			t.Errorf("items of %d bytes go in chunks of %v, want %v; error %v", length, sizes, want, got.Err)
		}
	}
}
