package file

import (
	"sync"
	"unsafe"
)

// pages is a buffer that starts at a page, as the disk requires.
type pages [2 << 20]byte

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// hugePages are the buffers to use first: lending the disk one huge page takes far
// less CPU than lending it 512 small ones. Each takes memory only once it is used.
var hugePages struct {
	sync.Mutex
	all   []byte
	spare []*pages // the last was used last
}

var reserveHugePages = sync.OnceFunc(func() {
	const count, size = 16, len(pages{})
	hugePages.all = reserveHuge((count + 1) * size)
	for at := int(-address(hugePages.all) % uintptr(size)); at+size <= len(hugePages.all); at += size {
		hugePages.spare = append(hugePages.spare, (*pages)(hugePages.all[at:]))
	}
})

// otherPages are large enough for the runtime to start each at a page.
var otherPages = sync.Pool{New: func() any { return new(pages) }}

func takePages() *pages {
	reserveHugePages()
	hugePages.Lock()
	defer hugePages.Unlock()
	last := len(hugePages.spare) - 1
	if last < 0 {
		return otherPages.Get().(*pages) //nolint:errcheck // the pool holds nothing else
	}
	p := hugePages.spare[last]
	hugePages.spare = hugePages.spare[:last]
	return p
}

func (p *pages) release() {
	hugePages.Lock()
	defer hugePages.Unlock()
	if address(p[:])-address(hugePages.all) < uintptr(len(hugePages.all)) {
		hugePages.spare = append(hugePages.spare, p)
	} else {
		otherPages.Put(p)
	}
}
