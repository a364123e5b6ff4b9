package file

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
)

// partition writes one item, large enough for a head start, and returns its ending and its text.
func (s *staged) partition(number int, letter string) (ending, string) {
	text := strings.Repeat(letter, leastHeadStart)
	w := Rolling(func(dst []byte, item string) ([]byte, error) { return append(dst, item...), nil })
	noError(s.t, errors.Join(w.Open(s.t.Context(), s.env, Rolled{}), w.Write(s.t.Context(), nil, []string{text}), w.Close()))
	return ending{number, w.Checkpoint()}, text
}

// headStartOn returns one that has been through the given complete partitions.
func (s *staged) headStartOn(ctx context.Context, complete ...ending) {
	var asked int
	again := make(chan struct{})
	signal := sync.OnceFunc(func() { close(again) })
	beginHeadStart(ctx, s.Output, s.stage.Location, func(context.Context) ([]ending, error) {
		if asked++; asked == 1 {
			return nil, errors.New("an outage")
		} else if asked > 2 {
			signal()
		}
		return complete, nil
	})
	<-again
}

func TestHeadStartCountsOnlyIfItReadTheRightPartitions(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		early []int
		used  bool
	}{
		"the first":             {[]int{0}, true},
		"all":                   {[]int{0, 1, 2}, true},
		"some after a gap":      {[]int{0, 2}, true},
		"none but later ones":   {[]int{1, 2}, false},
		"one of an earlier run": {[]int{3}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := stageOutput(t, Output{Path: "out.txt", ItemLimit: 2, Header: "[", Footer: countFooter})
			endings, texts := make([]ending, 4), make([]string, 4)
			for i, letter := range []string{"a", "b", "c", "x"} {
				endings[i], texts[i] = s.partition(i%3, letter)
			}
			var early []ending
			for _, i := range c.early {
				early = append(early, endings[i])
			}
			s.headStartOn(t.Context(), early...)
			d := delivery{Output: s.Output, stage: s.stage.Location, token: "t", owned: func() error { return nil }, early: takeHeadStart(s.stage.Location)}
			noError(t, d.run(t.Context(), endings[:3]))
			if d.early.discard(); (d.early.err == nil) != c.used {
				t.Errorf("the head start ended with %v", d.early.err)
			}
			got := filesIn(t, s.folder())
			if len(got) != 2 || got["out-00001.txt"] != "["+texts[0]+texts[1]+"](2)" || got["out-00002.txt"] != "["+texts[2]+"](1)" {
				t.Errorf("%d files, or with other bytes than the partitions wrote", len(got))
			}
		})
	}
}

func TestHeadStartLeavesNothingWhenItsRunEnds(t *testing.T) {
	t.Parallel()
	s := stageOutput(t, Output{Path: "out.txt"})
	first, _ := s.partition(0, "a")
	ctx, stop := context.WithCancel(t.Context())
	s.headStartOn(ctx, first)
	h := takeHeadStart(s.stage.Location)
	_, err := os.Stat(h.folder)
	noError(t, err)
	stop()
	<-h.done
	if drafts, _ := filepath.Glob(filepath.Join(s.stage.Location, draftPrefix+"*")); len(drafts) > 0 {
		t.Errorf("%s still takes up room", drafts)
	}
}

func TestLostStageIsLeftWithNoDraftToGrow(t *testing.T) {
	t.Parallel()
	s := stageOutput(t, Output{Path: "out.txt"})
	first, _ := s.partition(0, "a")
	s.headStartOn(t.Context(), first)
	noError(t, errors.Join(addFolder(filepath.Join(s.stage.Location, draftPrefix+"former")), os.Remove(markOf(s.stage))))
	if intact, err := s.node.Output.Intact(t.Context(), nil, nil, []flow.Stage{s.stage}); intact || err != nil {
		t.Fatalf("Intact = %v, %v", intact, err)
	}
	if drafts, _ := filepath.Glob(filepath.Join(s.stage.Location, draftPrefix+"*")); len(drafts) > 0 || takeHeadStart(s.stage.Location) != nil {
		t.Errorf("files can still be added to the stage, which holds %v", drafts)
	}
}
