package repo

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/s2"

	"github.com/windrow-batch/windrow/internal/flow"
)

// manyInputs is from how many inputs on they are worth keeping in memory.
const manyInputs = 100

const inputsBlock = 16 << 10

// binding is the parameters and inputs of an execution. With thousands of inputs they
// take megabytes, so a Store keeps the last such binding that it wrote or read, and the
// server leaves out one that has the same stamp. All who look share one copy.
type binding struct {
	stamp  string // new at each write; empty if the inputs are few
	params flow.JSON
	inputs []flow.Input
}

// storing returns the stamp and the inputs to store for b. Should the write be rolled
// back, no row has that stamp.
func (s *Store) storing(b flow.Binding) (stamp string, inputs []byte, err error) {
	if len(b.Inputs) >= manyInputs {
		stamp = newToken()
		s.lastBinding.Store(&binding{stamp, b.Params, b.Inputs})
	}
	// Packed as it is written, or the text would be in memory several times over.
	var stored bytes.Buffer
	w := s2.NewWriter(&stored, s2.WriterConcurrency(1), s2.WriterBlockSize(inputsBlock))
	err = errors.Join(json.MarshalWrite(w, b.Inputs, jsontext.AllowInvalidUTF8(true)), w.Close())
	return stamp, stored.Bytes(), err
}

// readBinding completes e, given its stored inputs, which are nil if they were left out as known.
func (s *Store) readBinding(e *Execution, known *binding, stamp string, inputs []byte) error {
	if inputs == nil {
		e.Params, e.Inputs = known.params, known.inputs
		return nil
	}
	if err := json.UnmarshalRead(s2.NewReader(bytes.NewReader(inputs), s2.ReaderMaxBlockSize(inputsBlock)), &e.Inputs); err != nil {
		return err
	}
	if stamp != "" {
		s.lastBinding.Store(&binding{stamp, e.Params, e.Inputs})
	}
	return nil
}
