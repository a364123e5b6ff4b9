package file

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
)

// memberSize is fixed, so that a file's bytes depend on its content alone.
const memberSize = 2 << 20

// packer compresses one file on several cores, as a series of gzip members or zstd
// frames. Both formats define such a series to be one stream.
type packer struct {
	out     io.Writer
	members []member // used in turn; the next is the one that began longest ago
	turn    int
}

type member struct {
	plain   []byte
	packed  bytes.Buffer
	working errgroup.Group
	codec   interface {
		io.WriteCloser
		Reset(io.Writer)
	}
}

func newPacker(packing string, cores int) (p *packer, err error) {
	p = &packer{members: make([]member, cores+1)}
	for i := range p.members {
		if packing == ".gz" {
			p.members[i].codec = gzip.NewWriter(nil)
			continue
		}
		p.members[i].codec, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true), zstd.WithWindowSize(memberSize))
		if err != nil {
			return nil, err
		}
	}
	return p, nil
}

// pack writes to out, compressed, all that content writes.
func (p *packer) pack(out io.Writer, content func(io.Writer) error) error {
	p.out = out
	err := content(p)
	err = errors.Join(err, p.next()) // even if it is empty, as a file needs one member
	for range p.members {
		p.turn++
		err = errors.Join(err, p.collect())
	}
	return err
}

func (p *packer) current() *member { return &p.members[p.turn%len(p.members)] }

func (p *packer) Write(b []byte) (written int, err error) {
	for written < len(b) && err == nil {
		m := p.current()
		if n := min(len(b)-written, memberSize-len(m.plain)); n > 0 {
			m.plain, written = append(m.plain, b[written:written+n]...), written+n
		} else {
			err = p.next()
		}
	}
	return written, err
}

// next sets the current member to work, and frees another to be filled.
func (p *packer) next() error {
	m := p.current()
	m.working.Go(func() error {
		m.codec.Reset(&m.packed)
		_, err := m.codec.Write(m.plain)
		return errors.Join(err, m.codec.Close())
	})
	p.turn++
	return p.collect()
}

// collect writes out what the current member has made, if anything.
func (p *packer) collect() error {
	m := p.current()
	err := m.working.Wait()
	if m.plain = m.plain[:0]; err == nil {
		_, err = m.packed.WriteTo(p.out)
	}
	return err
}
