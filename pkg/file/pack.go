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
	packing string
	out     io.Writer
	members []member // used in turn; the next is the one that began longest ago
	turn    int      // how many members of this file have begun
	effort  effort
	trial   member
}

// effort is how hard a codec looks for repeats. In prose, looking hard saves a tenth of
// the size. In numbers and keys it saves nothing, and takes about twice as long.
type effort int

const (
	usual effort = iota
	light
)

type codec interface {
	io.WriteCloser
	Reset(io.Writer)
}

func newCodec(packing string, e effort) (codec, error) {
	if packing == ".gz" {
		return gzip.NewWriterLevel(nil, [...]int{usual: gzip.DefaultCompression, light: 2}[e]) // 1 is no faster
	}
	return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true), zstd.WithWindowSize(memberSize),
		zstd.WithEncoderLevel([...]zstd.EncoderLevel{usual: zstd.SpeedDefault, light: zstd.SpeedFastest}[e]))
}

type member struct {
	plain   []byte
	packed  bytes.Buffer
	working errgroup.Group
	codecs  [light + 1]codec // each nil until it is needed
}

// compress replaces m.packed.
func (m *member) compress(plain []byte, packing string, e effort) (err error) {
	if m.codecs[e] == nil {
		if m.codecs[e], err = newCodec(packing, e); err != nil {
			return err
		}
	}
	m.packed.Reset()
	m.codecs[e].Reset(&m.packed)
	_, err = m.codecs[e].Write(plain)
	return errors.Join(err, m.codecs[e].Close())
}

func newPacker(packing string, cores int) *packer {
	return &packer{packing: packing, members: make([]member, cores+1)}
}

// pack writes to out, compressed, all that content writes.
func (p *packer) pack(out io.Writer, content func(io.Writer) error) error {
	p.out, p.turn, p.effort = out, 0, usual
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
	const membersPerTrial = 16
	if p.turn%membersPerTrial == 0 && len(m.plain) == memberSize {
		if err := p.chooseEffort(m.plain[memberSize*7/8:]); err != nil {
			return err
		}
	}
	e := p.effort
	m.working.Go(func() error { return m.compress(m.plain, p.packing, e) })
	p.turn++
	return p.collect()
}

// chooseEffort makes do with a light one if that packs sample to within 3%.
func (p *packer) chooseEffort(sample []byte) error {
	var sizes [light + 1]int
	for e := range light + 1 {
		if err := p.trial.compress(sample, p.packing, e); err != nil {
			return err
		}
		sizes[e] = p.trial.packed.Len()
	}
	if p.effort = usual; 100*sizes[light] <= 103*sizes[usual] {
		p.effort = light
	}
	return nil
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
