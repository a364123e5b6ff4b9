package file

import (
	"bytes"
	"context"

	"github.com/windrow-batch/windrow/pkg/step"
)

// SplitCSV detects the dialect of each input, and cuts the inputs into ranges for
// partition.Each. Read in order, they give exactly the rows and rejects of a
// serial read. An input that is packed or must be decoded is one range.
func SplitCSV(ctx context.Context, env *step.Env, options CSVOptions, inputs ...Input) ([]CSVRange, error) {
	rough, err := Split(ctx, env, inputs...)
	if err != nil {
		return nil, err
	}
	var ranges []CSVRange
	for _, r := range rough {
		if r.Start == 0 {
			dialect, err := DetectDialect(ctx, env, r.Input, options)
			if err != nil {
				return nil, err
			}
			ranges = append(ranges, CSVRange{Range{Input: r.Input}, dialect})
			continue
		}
		last := &ranges[len(ranges)-1]
		known := max(last.Start, last.Dialect.Start)
		if last.Dialect.Encoding != "" || r.Start <= known || last.End > 0 {
			continue
		}
		cut, err := nextCSVRecord(ctx, env, *last, r.Start, csvLookBack)
		if err != nil {
			return nil, err
		}
		if last.End = cut; cut < r.Input.Size {
			ranges = append(ranges, CSVRange{Range{Input: r.Input, Start: cut}, last.Dialect})
		}
	}
	return ranges, nil
}

const csvLookBack = 32 << 10

// nextCSVRecord returns the offset of the first record of r that begins after target.
//
// Whether target is in quotes depends on all that comes before it. But an ordinary
// closing quote leaves a reader outside quotes whatever it believed until then: if
// it was outside already, a quote in the middle of a field is data. So the bytes
// just before target are scanned from every state, and if the outcomes agree, that
// is exact. Only otherwise, when quotes are rare, is r scanned from its start.
func nextCSVRecord(ctx context.Context, env *step.Env, r CSVRange, target, lookBack int64) (int64, error) {
	known := max(r.Start, r.Dialect.Start)
	if near := target - lookBack; near > known {
		next, err := scanToRecord(ctx, env, r, near, target, quoteOpens, quoteIsData, inQuotes)
		if next >= 0 || err != nil {
			return next, err
		}
	}
	return scanToRecord(ctx, env, r, known, target, quoteOpens)
}

// scanToRecord returns -1 if the states that may hold at from still differ at target.
func scanToRecord(ctx context.Context, env *step.Env, r CSVRange, from, target int64, states ...csvQuoting) (int64, error) {
	content, err := Open(ctx, env, r.Input, from)
	if err != nil {
		return 0, err
	}
	defer content.Close()
	w := newTextWindow(content, from, make([]byte, 0, min(r.Input.Size-from+1, textWindowSize)), 0)
	for w.offset() < target && !w.eof {
		if err := w.read(ctx, 0); err != nil {
			return 0, err
		}
		w.pos = int(min(int64(len(w.buf)), target-w.base))
		for i, state := range states {
			states[i] = state.after(w.buf[:w.pos], r.Dialect.Delimiter)
		}
	}
	for _, state := range states {
		if state != states[0] {
			return -1, nil
		}
	}
	_, err = w.passRecord(ctx, r.Dialect, states[0])
	return w.offset(), err
}

// csvQuoting is all that finding the end of a record needs to know of the text so far.
type csvQuoting uint8

const (
	quoteOpens  csvQuoting = iota // at the start of a field, or just after a closing quote
	quoteIsData                   // in an unquoted field
	inQuotes
)

// after returns the state after text, of which it visits only the quotes.
func (q csvQuoting) after(text []byte, delimiter byte) csvQuoting {
	for len(text) > 0 {
		if text[0] == '"' {
			q, text = [...]csvQuoting{quoteOpens: inQuotes, quoteIsData: quoteIsData, inQuotes: quoteOpens}[q], text[1:]
			continue
		}
		quote := bytes.IndexByte(text, '"')
		if quote < 0 {
			quote = len(text)
		}
		if q != inQuotes {
			if q = quoteIsData; endsField(text[quote-1], delimiter) {
				q = quoteOpens
			}
		}
		text = text[quote:]
	}
	return q
}

// passRecord moves to just after the next line end outside quotes, or to the end
// of the input, and returns the state there.
func (w *textWindow) passRecord(ctx context.Context, d Dialect, q csvQuoting) (csvQuoting, error) {
	for {
		for w.pos < len(w.buf) {
			line, _ := cutCSVLine(w.rest(), d.CR)
			q, w.pos = q.after(line, d.Delimiter), w.pos+len(line)
			if last := line[len(line)-1]; q != inQuotes && (last == '\n' || last == '\r' && d.CR) {
				return q, nil
			}
		}
		if w.eof {
			return q, nil
		}
		if err := w.more(ctx, 0); err != nil {
			return q, err
		}
	}
}
