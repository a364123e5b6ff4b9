package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	json "github.com/goccy/go-json/v2"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// JSONLines reads one T from each line of content. A member goes to the field with
// its name or json tag, ignoring case, dashes and underscores, so journal_ref fills
// JournalRef. Members with no field are passed over.
//
// A line that is not valid JSON, or does not fit T, is a reject. So is one with no
// member for any field, or with a null where T cannot hold one as a pointer, slice
// or map can. A file that stops in the middle of a record fails the step, as any
// number may be missing after it.
func JSONLines[T any](content Content) step.Reader[T, Position[Offset]] {
	shape := shapeOf(reflect.TypeFor[T](), map[reflect.Type]*jsonShape{})
	return Concat(content, func(r Range) step.Reader[T, Offset] {
		return &jsonReader[T]{lineReader: lineReader{span: r}, shape: shape}
	})
}

type jsonReader[T any] struct {
	lineReader
	shape *jsonShape
	item  T // here, so that looking at it moves nothing to the heap
}

var (
	reading = json.MatchCaseInsensitiveNames(true)
	// Maps are sorted, so that the same items always give the same bytes.
	writing = json.JoinOptions(json.Deterministic(true), json.FormatNilSliceAsNull(true), json.FormatNilMapAsNull(true))
)

func (r *jsonReader[T]) Read(ctx context.Context) (T, error) {
	var none T
	line, err := r.lineReader.Read(ctx)
	if err != nil {
		return none, err
	}
	r.item = none
	err = json.UnmarshalOf(line.Bytes, &r.item, reading)
	switch {
	case err == nil && string(bytes.TrimSpace(line.Bytes)) == "null":
		return none, step.Reject(errors.New("the line is null, and not a record"))
	case err == nil:
		if err = r.shape.check(bytes.TrimSpace(line.Bytes), reflect.ValueOf(&r.item).Elem().IsZero()); err == nil {
			return r.item, nil
		}
	case line.Open && errors.Is(EachMember(bytes.TrimRight(line.Bytes, "\x00"), nil), ErrCutShort):
		place := r.env.Engine.Place(ctx, flow.Origin(r.origin))
		return none, step.Hint(fmt.Errorf("%s: the file ends in the middle of this record, as after a broken download", place),
			"download it again; to load what there is, add a line end to the file and allow a reject with --max-rejects")
	}
	return none, step.Reject(err)
}

// AppendJSONLine is the encoder that has [Rolling] write JSON Lines. An item with
// no JSON form, such as NaN or text that is not UTF-8, is a reject.
func AppendJSONLine[T any](dst []byte, item T) ([]byte, error) {
	out := spareAppenders.Get().(*appender) //nolint:errcheck // the pool holds nothing else
	*out = dst
	err := json.MarshalWriteOf(out, item, writing)
	line := *out
	*out = nil
	spareAppenders.Put(out)
	if err != nil {
		return dst, step.Reject(err)
	}
	return append(line, '\n'), nil
}

type appender []byte

var spareAppenders = sync.Pool{New: func() any { return new(appender) }}

func (a *appender) Write(b []byte) (int, error) {
	*a = append(*a, b...)
	return len(b), nil
}
