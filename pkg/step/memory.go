package step

import (
	"context"
	"sync"
)

// Keep copies b into memory that is recycled after the current chunk commits.
// Outside a step it copies to the heap, so processors can be called directly.
func Keep(ctx context.Context, b []byte) []byte {
	return append(Buffer(ctx, len(b)), b...)
}

// Buffer returns an empty slice with room for n bytes, in the same memory as [Keep].
func Buffer(ctx context.Context, n int) []byte {
	m, ok := ctx.(*memory) // which is quicker, and the rule
	if !ok {
		if m, ok = ctx.Value(memoryKey{}).(*memory); !ok {
			return make([]byte, 0, n)
		}
	}
	if m.shared {
		return m.takeLocked(n)
	}
	return m.take(n)
}

type memoryKey struct{}

const blockSize = 256 << 10

type block [blockSize]byte

var spareBlocks = sync.Pool{New: func() any { return new(block) }}

// memory is one chunk's arena, and the context that carries it to Keep.
type memory struct {
	context.Context
	shared   bool // processors run concurrently, so mu is needed
	retained bool // items outlive their chunk, so blocks are not recycled
	mu       sync.Mutex
	blocks   []*block
	free     []byte // the rest of the last block
	taken    int
}

func (m *memory) Value(key any) any {
	if key == (memoryKey{}) {
		return m
	}
	return m.Context.Value(key)
}

func (m *memory) take(n int) []byte {
	m.taken += n
	if n > len(m.free) || m.free == nil {
		if n > blockSize/4 {
			return make([]byte, 0, n) // rather than waste the rest of a block
		}
		next := spareBlocks.Get().(*block) //nolint:errcheck // the pool holds nothing else
		m.blocks, m.free = append(m.blocks, next), next[:]
	}
	b := m.free[:0:n]
	m.free = m.free[n:]
	return b
}

func (m *memory) takeLocked(n int) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.take(n)
}

func (m *memory) size() int {
	if m.shared {
		return m.sizeLocked()
	}
	return m.taken
}

func (m *memory) sizeLocked() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.taken
}

func (m *memory) release() {
	if m.retained {
		m.blocks, m.taken = nil, 0
		return
	}
	for _, b := range m.blocks {
		spareBlocks.Put(b)
	}
	clear(m.blocks)
	m.blocks, m.free, m.taken = m.blocks[:0], nil, 0
}
