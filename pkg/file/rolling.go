package file

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Rolling writes items to the files of the [Publish] that its step is in.
//
// encode appends one item to dst, with its line end if the format has one, as
// [AppendJSONLine] does. It returns a [step.Reject] for an item that the format
// cannot hold.
//
// The writer waits for the disk once in each chunk, while the next is being read.
func Rolling[T any](encode func(dst []byte, item T) ([]byte, error)) step.Writer[T, Rolled] {
	return &rolling[T]{encode: func(dst []byte, item *T) (_ []byte, more bool, err error) {
		dst, err = encode(dst, *item)
		return dst, false, err
	}}
}

// RollingBundles is [Rolling] for [step.PipeBundles]. encode appends the first record of
// a bundle to dst and takes it off the bundle, which is a copy, and reports whether there
// are more. Each record counts as an item of the files.
func RollingBundles[T any](encode func(dst []byte, bundle *T) (_ []byte, more bool, err error)) step.Writer[T, Rolled] {
	return &rolling[T]{encode: encode}
}

type rolling[T any] struct {
	encode func([]byte, *T) ([]byte, bool, error)
	env    *step.Env
	stage  flow.Stage
	ledger *holdingLedger
	held   *holdingLedger // nil if every chunk is saved

	spool    *os.File // nil until there is an item for it
	at       Rolled
	midChunk bool
	buffer   *pages // held for as long as there is a spool
	room     []byte // the buffer, unless an item outgrew it
	ends     []byte
	item     T    // what is left of the one being encoded
	midItem  bool // it did not all fit in the last block
}

// ending is the last checkpoint of a partition.
type ending struct {
	Partition int `json:"partition"`
	Rolled
}

// endingsOf names the result in which each partition of a step leaves its ending.
func endingsOf(stepName string) step.Result[ending] {
	return step.Result[ending]("windrow files of " + stepName)
}

func (w *rolling[T]) noteEnding() error {
	return endingsOf(w.env.Step).Set(w.env, ending{w.env.Partition, w.at})
}

func (w *rolling[T]) Open(ctx context.Context, env *step.Env, from Rolled) error {
	stage, ok := env.Engine.Staged(flow.StageFolder, env.Step)
	if !ok {
		return step.Hint(fmt.Errorf("step %q has a file.Rolling writer and no files to write to", env.Step),
			"put the step inside file.Publish, which names the files")
	}
	if _, err := os.Stat(markOf(stage)); err != nil {
		return flow.Decline(step.Hint(fmt.Errorf("cannot see the staging folder %s: %w", stage.Location, err),
			"workers must share the output's folder with the manager; if it was removed, run the same command to start over"))
	}
	if _, err := spoolsUpTo(stage.Location, from); err != nil {
		return explainStaging(stage, err)
	}
	*w = rolling[T]{encode: w.encode, env: env, stage: stage, at: from}
	ledger, _ := ctx.Value(holdingKey{}).(*holdingLedger) // none when a test opens the writer itself
	if ledger == nil {
		return nil
	}
	if ledger.writers++; ledger.writers > 1 {
		return errors.New("a step can have only one file.Rolling writer")
	}
	if w.ledger = ledger; strings.HasSuffix(stage.Mark, unsavedMark) {
		w.held, ledger.holding = ledger, true
	}
	return nil
}

func (w *rolling[T]) Write(_ context.Context, _ pgx.Tx, items []T) error {
	if w.spool == nil {
		if err := w.begin(); err != nil {
			return explainStaging(w.stage, err)
		}
	}
	// Until w.at moves, what is written does not count, so a reject changes nothing.
	end := w.at.Bytes
	w.midItem = false
	for next := 0; next < len(items); {
		block, n, err := w.fill(items[next:], end, end == w.at.Bytes && !w.midChunk)
		if err != nil {
			return step.Suspect(next+n, err)
		}
		err = direct{w.spool}.write(block, end)
		if next, end = next+n, end+int64(len(block)); err == nil && next == len(items) && w.held == nil {
			err = w.spool.Sync()
		}
		if err != nil {
			return explainStaging(w.stage, errors.Join(err, w.spool.Truncate(w.at.Bytes))) // gives a full disk its last room back
		}
	}
	w.at.Bytes, w.midChunk = end, true
	// Not only in Finish, which a writer that wraps this one may hide.
	return w.noteEnding()
}

// fill makes a block, for the given offset of the spool, of the first n of items and
// perhaps a part of the next. An error is about the one after those n.
func (w *rolling[T]) fill(items []T, offset int64, startsChunk bool) (block []byte, n int, err error) {
	const canary = 0xfeedc0dedeadbeef // no encoder would begin its own slice so
	const full = len(pages{}) * 15 / 16
	head := int(offset % pageSize) // so that pages in memory are pages on the disk
	body := head + blockHeadSize
	block, ends := w.room[:body], w.ends[:0]
	byteOrder.PutUint64(block[head:], canary)
	for n < len(items) && len(block)+len(ends) < full {
		if !w.midItem {
			w.item = items[n]
		}
		before := len(block)
		if block, w.midItem, err = w.encode(block, &w.item); err != nil {
			return nil, n, err
		}
		if len(block) < before || byteOrder.Uint64(block[head:]) != canary {
			return nil, n, errors.New("the encoder of a file.Rolling writer must append to dst, and return the whole")
		}
		if uint64(len(block)) > math.MaxUint32 {
			return nil, n, errors.New("one item encodes to 4 GiB or more")
		}
		ends = byteOrder.AppendUint32(ends, uint32(len(block)-body)) //nolint:gosec // checked above
		if !w.midItem {
			n++
		}
	}
	putBlockHead(block[head:], len(ends)/wordSize, len(block)-body, startsChunk)
	block = append(block, ends...)
	w.room, w.ends = block, ends
	return block[head:], n, nil
}

// begin starts a spool that continues from the checkpoint.
func (w *rolling[T]) begin() error {
	link, err := json.Marshal(w.at)
	if err != nil {
		return err
	}
	// One claim opens the writer again for each retry, so its token is not enough.
	name := fmt.Sprintf("%d-%s-%s.spool", w.env.Partition, w.env.Engine.Token, rand.Text()[:10])
	if w.spool, err = create(filepath.Join(w.stage.Location, name)); err != nil {
		return err
	}
	w.buffer = takePages()
	n, err := w.spool.Write(append(link, '\n'))
	w.at, w.room = Rolled{Spool: name, Bytes: int64(n)}, w.buffer[:]
	return errors.Join(err, w.spool.Sync(), syncFolder(w.stage.Location)) // a checkpoint names it even if every item is rejected
}

func (w *rolling[T]) Checkpoint() Rolled {
	w.midChunk = false
	return w.at
}

// Finish hands the partition's spools to the manager.
func (w *rolling[T]) Finish(context.Context) error {
	if w.held != nil {
		if err := w.catchUp(); err != nil {
			return err
		}
		w.held.release()
	}
	return w.noteEnding()
}

// catchUp syncs what an unsaved writer has not.
func (w *rolling[T]) catchUp() error {
	if w.held == nil || w.spool == nil {
		return nil
	}
	return explainStaging(w.stage, w.spool.Sync())
}

func (w *rolling[T]) Close() error {
	if w.ledger != nil {
		w.ledger.writers--
	}
	if w.spool == nil {
		return nil
	}
	err := errors.Join(w.catchUp(), w.spool.Close()) // a retry continues from this spool
	w.buffer.release()
	w.spool, w.buffer, w.room = nil, nil, nil
	return err
}
