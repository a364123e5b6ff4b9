package source

import (
	"io"

	"golang.org/x/sync/errgroup"
)

const (
	// prefetchAfter spares the many readers that want only the start of an input, or all of a small one.
	prefetchAfter = 2 << 20
	prefetchBlock = 1 << 20
)

// A prefetcher reads one block ahead in the background, so that unpacking and parsing each have a core.
type prefetcher struct {
	from   io.Reader
	direct int // bytes read before prefetching began

	rest    []byte // of the current block
	err     error  // comes after rest
	current []byte
	next    []byte // belongs to filling while that runs
	filling errgroup.Group
}

func (p *prefetcher) Read(b []byte) (int, error) {
	if p.direct < prefetchAfter {
		n, err := p.from.Read(b)
		if err == nil {
			p.direct += n
		}
		return n, err
	}
	if p.current == nil {
		p.current, p.next = make([]byte, prefetchBlock), make([]byte, prefetchBlock)
		p.filling.Go(p.fill)
	}
	if len(p.rest) == 0 && p.err == nil {
		p.err = p.filling.Wait()
		if p.rest, p.current, p.next = p.next, p.next, p.current; p.err == nil {
			p.filling.Go(p.fill)
		}
	}
	if len(p.rest) == 0 {
		return 0, p.err
	}
	n := copy(b, p.rest)
	p.rest = p.rest[n:]
	return n, nil
}

// fill is not io.ReadFull, which would turn the end of the input into an error of its own.
func (p *prefetcher) fill() (err error) {
	block, filled := p.next[:cap(p.next)], 0
	for filled < len(block) && err == nil {
		var n int
		n, err = p.from.Read(block[filled:])
		filled += n
	}
	p.next = block[:filled]
	return err
}

// wait returns when from is no longer in use.
func (p *prefetcher) wait() { _ = p.filling.Wait() }
