package messaging

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

// version is of the messages' layout. A message of another version is dropped.
const version = 1

// Request says that a partition is waiting for a worker. It carries ids only.
type Request struct {
	Version   int64 `msgpack:"v"`
	Execution int64 `msgpack:"execution"`
	Partition int64 `msgpack:"partition"`
}

// Report says that a worker has let go of a partition. What became of it is in Postgres.
type Report struct {
	Version   int64  `msgpack:"v"`
	Execution int64  `msgpack:"execution"`
	Partition int64  `msgpack:"partition"`
	Worker    string `msgpack:"worker"`
	Declined  string `msgpack:"declined,omitempty"` // why the worker cannot run it
}

type message interface {
	Request | Report
	version() int64
}

func (r Request) version() int64 { return r.Version }
func (r Report) version() int64  { return r.Version }

const maxMessageBytes = 8 << 10

func decode[M message](data []byte) (m M, err error) {
	if len(data) > maxMessageBytes {
		return m, fmt.Errorf("a message of %d bytes is too long", len(data))
	}
	// The decoder allocates whatever length a message claims; skipping does not.
	rest := bytes.NewReader(data)
	if err := msgpack.NewDecoder(rest).Skip(); err != nil {
		return m, err
	}
	if rest.Len() > 0 {
		return m, errors.New("a message has bytes after its end")
	}
	if err := msgpack.Unmarshal(data, &m); err != nil {
		return m, err
	}
	if m.version() != version {
		return m, fmt.Errorf("a message is of version %d, not %d", m.version(), version)
	}
	return m, nil
}
