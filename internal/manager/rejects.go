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
	var lines LineFinder
	err := m.Store.EachReject(ctx, e.Instance, false, func(r repo.Reject) error {
		lines.Want(r.Origin)
		return nil
	})
	if err != nil {
		return err
	}
	lines.Find(ctx, m.Source, e.Inputs)
	return m.Store.EachReject(ctx, e.Instance, true, func(r repo.Reject) error {
		return visit(lines.Show(r))
	})
}

// LineFinder turns the byte offsets of rejects into line numbers, reading each input once.
type LineFinder struct {
	offsets, lines map[string][]int64 // by input
}

// Want asks for the line of a record.
func (f *LineFinder) Want(o flow.Origin) {
	if f.offsets == nil {
		f.offsets, f.lines = map[string][]int64{}, map[string][]int64{}
	}
	if o.Unit == flow.UnitByte {
		f.offsets[o.Input] = append(f.offsets[o.Input], o.Position)
	}
}

// Find reads those of inputs in which a line is wanted.
func (f *LineFinder) Find(ctx context.Context, source flow.Source, inputs []flow.Input) {
	for _, in := range inputs {
		if wanted := f.offsets[in.Location]; wanted != nil {
			slices.Sort(wanted)
			f.lines[in.Location], _ = source.Lines(ctx, in, wanted) // a file that is gone leaves the offsets
		}
	}
}

// Show words a stored reject, with its line if that was found.
func (f *LineFinder) Show(r repo.Reject) Reject {
	var line int64
	if at, found := slices.BinarySearch(f.offsets[r.Input], r.Position); found && r.Unit == flow.UnitByte && at < len(f.lines[r.Input]) {
		line = f.lines[r.Input][at]
	}
	shown := Reject{
		Step: r.Step, Place: r.Place(line), Input: r.Input, Line: line, Unit: r.Unit, Position: r.Position,
		Phase: r.Phase, Reason: r.Reason, Raw: string(r.Raw),
	}
	if !utf8.Valid(r.Raw) {
		shown.RawBase64 = []byte(shown.Raw)
	}
	return shown
}
