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
	"slices"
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
	return &rolling[T]{encode: encode}
}

type rolling[T any] struct {
	encode func([]byte, T) ([]byte, error)
	env    *step.Env
	stage  flow.Stage
	ledger *holdingLedger
	held   *holdingLedger // nil if every chunk is saved

	spool    *os.File // nil until there is an item for it
	at       Rolled
	midChunk bool
	block    []byte
	ends     []byte
}

// spoolsOf names the result in which each partition of a step leaves its last checkpoint.
func spoolsOf(stepName string) step.Result[Rolled] {
	return step.Result[Rolled]("windrow files of " + stepName)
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
	if err := w.fill(items); err != nil {
		return err
	}
	if err := w.append(); err != nil {
		return explainStaging(w.stage, err)
	}
	// Not only in Finish, which a writer that wraps this one may hide.
	return spoolsOf(w.env.Step).Set(w.env, w.at)
}

// fill encodes all of items before any is written, so that a reject changes nothing.
func (w *rolling[T]) fill(items []T) (err error) {
	block, ends := slices.Grow(w.block[:0], blockHeadSize)[:blockHeadSize], w.ends[:0]
	const canary = 0xfeedc0dedeadbeef // no encoder would begin its own slice so
	byteOrder.PutUint64(block, canary)
	for i, item := range items {
		before := len(block)
		if cap(block)-before < before/16 {
			block = slices.Grow(block, 2*before) // append would copy it many times more
		}
		if block, err = w.encode(block, item); err != nil {
			return step.Suspect(i, err)
		}
		if len(block) < before || byteOrder.Uint64(block) != canary {
			return errors.New("the encoder of a file.Rolling writer must append to dst, and return the whole")
		}
		ends = byteOrder.AppendUint32(ends, uint32(len(block)-blockHeadSize)) //nolint:gosec // checked below
	}
	if uint64(len(block)) > math.MaxUint32 {
		return step.Hint(errors.New("one chunk encodes to more than 4 GiB"), "lower the chunk size")
	}
	var startsChunk uint32
	if !w.midChunk {
		startsChunk = 1
	}
	byteOrder.PutUint32(block, uint32(len(items))) //nolint:gosec // a chunk is in memory
	copy(block[wordSize:], ends[len(ends)-wordSize:])
	byteOrder.PutUint32(block[2*wordSize:], startsChunk)
	block = append(block, ends...)
	w.block, w.ends = block, ends
	return nil
}

func (w *rolling[T]) append() error {
	if w.spool == nil {
		if err := w.begin(); err != nil {
			return err
		}
	}
	_, err := direct{w.spool}.WriteAt(w.block, w.at.Bytes)
	if err == nil && w.held == nil {
		err = w.spool.Sync()
	}
	if err != nil {
		return errors.Join(err, w.spool.Truncate(w.at.Bytes)) // gives a full disk its last room back
	}
	w.at.Bytes += int64(len(w.block))
	w.midChunk = true
	return nil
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
	n, err := w.spool.Write(append(link, '\n'))
	w.at = Rolled{Spool: name, Bytes: int64(n)}
	return errors.Join(err, syncFolder(w.stage.Location))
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
	return spoolsOf(w.env.Step).Set(w.env, w.at)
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
	w.spool = nil
	return err
}
