package file

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A spool is a private file of encoded items. Each opening of a writer appends to
// a new one, and only the bytes before a committed checkpoint are ever read, so
// nothing that a former owner goes on writing can show.
//
// Its first line is the checkpoint that it continues from, as JSON. Blocks follow:
//
//	items, size, starts a chunk   three uint32s
//	the items                     size bytes
//	where each item ends          a uint32 for each
const (
	wordSize      = 4
	blockHeadSize = 3 * wordSize
)

var byteOrder = binary.LittleEndian

//nolint:gosec // the writer has checked the size
func putBlockHead(head []byte, items, size int, startsChunk bool) {
	var starts uint32
	if startsChunk {
		starts = 1
	}
	byteOrder.PutUint32(head, uint32(items))
	byteOrder.PutUint32(head[wordSize:], uint32(size))
	byteOrder.PutUint32(head[2*wordSize:], starts)
}

// Rolled is the position of a [Rolling] writer.
type Rolled struct {
	Spool string `json:"spool,omitempty"` // a private file
	Bytes int64  `json:"bytes,omitempty"` // how much of it counts
}

// extent is a run of bytes in a spool.
type extent struct {
	path       string
	start, end int64
}

// errDamaged means that committed items are gone from the staging folder.
var errDamaged = errors.New("what this run had staged was removed or cut short")

// spoolsUpTo returns the blocks of the spools that lead to at, in order.
func spoolsUpTo(folder string, at Rolled) ([]extent, error) {
	var spools []extent
	for at.Spool != "" {
		spool := extent{path: filepath.Join(folder, at.Spool), end: at.Bytes}
		err := spool.use(func(f *os.File) error {
			if _, err := f.ReadAt(make([]byte, 1), spool.end-1); err != nil {
				return err
			}
			line, err := bufio.NewReader(f).ReadBytes('\n')
			if at, spool.start = (Rolled{}), int64(len(line)); err == nil && json.Unmarshal(line, &at) != nil {
				return errDamaged
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		spools = append(spools, spool)
	}
	slices.Reverse(spools)
	return spools, nil
}

// use calls fn with e's spool open.
func (e extent) use(fn func(*os.File) error) error {
	f, err := os.Open(e.path)
	if err == nil {
		err = errors.Join(fn(f), f.Close())
	}
	if f == nil && errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%s: %w", e.path, errDamaged)
	}
	return err
}

// block is a run of items from one call to Write.
type block struct {
	extent
	spool       io.ReaderAt
	items       int64
	startsChunk bool
}

// eachBlockUpTo visits the blocks of the partitions that have these endings, in order.
func eachBlockUpTo(folder string, endings []ending, visit func(block) error) error {
	for _, end := range endings {
		spools, err := spoolsUpTo(folder, end.Rolled)
		if err != nil {
			return err
		}
		for _, spool := range spools {
			if err := spool.eachBlock(visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e extent) eachBlock(visit func(block) error) error {
	return e.use(func(f *os.File) error {
		var head [blockHeadSize]byte
		for at := e.start; at < e.end; {
			if _, err := f.ReadAt(head[:], at); err != nil {
				return err
			}
			word := func(i int) int64 { return int64(byteOrder.Uint32(head[i*wordSize:])) }
			start := at + blockHeadSize
			b := block{extent{e.path, start, start + word(1)}, f, word(0), word(2) != 0}
			if at = b.end + b.items*wordSize; b.items == 0 || at > e.end {
				return errDamaged
			}
			if err := visit(b); err != nil {
				return err
			}
		}
		return nil
	})
}

// after returns the offset that follows the first n of b's items, for n from 1.
func (b block) after(n int64) (int64, error) {
	if n == b.items {
		return b.end, nil
	}
	var word [wordSize]byte
	_, err := b.spool.ReadAt(word[:], b.end+(n-1)*wordSize)
	return b.start + int64(byteOrder.Uint32(word[:])), err
}
