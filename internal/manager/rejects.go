package manager

import (
	"context"
	"slices"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// Reject is a record that was set aside, as users see it.
type Reject struct {
	Step     string `json:"step"`
	Place    string `json:"place"` // the next four, in words
	Input    string `json:"input"`
	Line     int64  `json:"line,omitempty"` // known for as long as the file is unchanged
	Unit     string `json:"unit,omitempty"`
	Position int64  `json:"position"`
	Phase    string `json:"phase"`
	Reason   string `json:"reason"`
	Raw      string `json:"raw"`
	// RawBase64 is set if Raw is not UTF-8, and so cannot pass through JSON unchanged.
	RawBase64 []byte `json:"raw_base64,omitempty"`
}

// EachReject calls visit for every reject of an execution's instance, in input order.
func (m *Manager) EachReject(ctx context.Context, e *repo.Execution, visit func(Reject) error) error {
	lines, err := m.rejectLines(ctx, e)
	if err != nil {
		return err
	}
	return m.Store.EachReject(ctx, e.Instance, true, func(r repo.Reject) error {
		return visit(ShowReject(r, lines[r.Input][r.Position]))
	})
}

// ShowReject words a stored reject. A line of 0 is not known.
func ShowReject(r repo.Reject, line int64) Reject {
	shown := Reject{
		Step: r.Step, Place: r.Place(line), Input: r.Input, Line: line, Unit: r.Unit, Position: r.Position,
		Phase: r.Phase, Reason: r.Reason, Raw: string(r.Raw),
	}
	if !utf8.Valid(r.Raw) {
		shown.RawBase64 = []byte(shown.Raw)
	}
	return shown
}

// rejectLines reads each input once, to turn byte offsets into line numbers.
func (m *Manager) rejectLines(ctx context.Context, e *repo.Execution) (map[string]map[int64]int64, error) {
	offsets := map[string][]int64{}
	err := m.Store.EachReject(ctx, e.Instance, false, func(r repo.Reject) error {
		if r.Unit == flow.UnitByte {
			offsets[r.Input] = append(offsets[r.Input], r.Position)
		}
		return nil
	})
	byInput := map[string]map[int64]int64{}
	for _, in := range e.Inputs {
		wanted := offsets[in.Location]
		if wanted == nil {
			continue
		}
		slices.Sort(wanted)
		lines, _ := m.Source.Lines(ctx, in, wanted) // a file that is gone leaves the offsets
		byInput[in.Location] = make(map[int64]int64, len(lines))
		for i, line := range lines {
			byInput[in.Location][wanted[i]] = line
		}
	}
	return byInput, err
}
