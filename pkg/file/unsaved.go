package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// unsavedMark ends the mark of a stage whose Output is Unsaved.
const unsavedMark = ".unsaved"

// holdingLedger can keep a partition's checkpoints, counts and rejects in memory
// until its last chunk, so that an interruption leaves no trace of the others. It
// does so only when the step's writer asks: a step that writes to a table must not
// be done twice.
type holdingLedger struct {
	flow.Ledger
	writers int // that are open
	holding bool
	counts  flow.Counts
	rejects []flow.Reject
}

type holdingKey struct{}

// holdable returns a copy of the tree at node whose steps have a holdingLedger.
func holdable(node *flow.Node) *flow.Node {
	if node == nil {
		return nil
	}
	copied := *node
	copied.Children = make([]*flow.Node, len(node.Children))
	for i, child := range node.Children {
		copied.Children[i] = holdable(child)
	}
	if node.Run != nil {
		copied.Run = func(ctx context.Context, task *flow.Task) error {
			ledger, wrapped := &holdingLedger{Ledger: task.Ledger}, *task
			wrapped.Ledger = ledger
			err := node.Run(context.WithValue(ctx, holdingKey{}, ledger), &wrapped)
			if err == nil && ledger.holding {
				return errors.New("a writer that wraps the file.Rolling of an Unsaved output must pass Finish on")
			}
			return err
		}
	}
	return &copied
}

// release has the next commit store all that was held back.
func (l *holdingLedger) release() { l.holding = false }

func (l *holdingLedger) Begin(ctx context.Context) (flow.Entry, error) {
	entry, err := l.Ledger.Begin(ctx)
	if err != nil || !l.holding {
		return entry, err
	}
	return holdingEntry{entry, l}, nil
}

type holdingEntry struct {
	flow.Entry
	held *holdingLedger
}

func (e holdingEntry) Commit(ctx context.Context, p flow.Progress) (stop bool, err error) {
	held := e.held
	if room := p.MaxRejects - len(held.rejects); len(p.Rejects) > room {
		return false, &flow.RejectLimit{Room: room}
	}
	p.Counts.Add(held.counts)
	if !held.holding {
		p.Rejects = slices.Concat(held.rejects, p.Rejects)
		stop, err = e.Entry.Commit(ctx, p)
		if limit, ok := errors.AsType[*flow.RejectLimit](err); ok {
			// Other partitions used the room up, and the reject may be of an earlier chunk.
			reject := p.Rejects[limit.Room]
			err = step.Hint(fmt.Errorf("%s: %s (one reject more than the %d allowed)", reject.Place(0), reject.Err.Error(), p.MaxRejects),
				"mend the input, or run the same command with a higher --max-rejects")
		}
		return stop, err
	}
	// An empty commit still passes the fence, shows progress and learns of a stop.
	stop, err = e.Entry.Commit(ctx, flow.Progress{
		Done: p.Done, MaxRejects: p.MaxRejects, Results: p.Results, FillTime: p.FillTime, ProcessTime: p.ProcessTime, WriteTime: p.WriteTime,
	})
	if err != nil {
		return false, err
	}
	held.counts = p.Counts
	for _, reject := range p.Rejects {
		reject.Raw = bytes.Clone(reject.Raw)
		held.rejects = append(held.rejects, reject)
	}
	return stop, nil
}
