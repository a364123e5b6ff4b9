package job

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

// bind describes the files among the parameters, and works out which instance
// they name. A field that is zero takes no part, so that a job can gain an
// optional parameter and still recognise its earlier runs.
func (set paramSet[P]) bind(ctx context.Context, source flow.Source, raw flow.JSON) (flow.Binding, error) {
	var binding flow.Binding
	params, err := flow.Decode[P](raw)
	if err != nil {
		return binding, err
	}
	byContent, byLocation := map[string][]any{}, map[string][]any{}
	for _, p := range set {
		field := reflect.ValueOf(&params).Elem().FieldByIndex(p.index)
		if field.IsZero() {
			continue
		}
		if err := describeInputs(ctx, source, field); err != nil {
			return binding, err
		}
		for _, value := range flow.Elements(field) {
			content := value.Addr().Interface() // by pointer, as MarshalText may need one
			location := content
			if instant, ok := reflect.TypeAssert[time.Time](value); ok {
				content, location = instant.UTC(), instant.UTC()
			}
			if flow.IsInput(value.Type()) {
				in := flow.AsInput(value)
				binding.Inputs = append(binding.Inputs, in)
				content, location = in.Digest, in.Location
			}
			if p.Identifying {
				byContent[p.Name], byLocation[p.Name] = append(byContent[p.Name], content), append(byLocation[p.Name], location)
			}
		}
	}
	if binding.Key, err = digest(byContent); err != nil {
		return binding, err
	}
	if binding.Locator, err = digest(byLocation); err != nil {
		return binding, err
	}
	binding.Params, err = json.Marshal(&params)
	return binding, err
}

// describeInputs fills in field if it is a file or a list of files. In a list,
// patterns are expanded.
func describeInputs(ctx context.Context, source flow.Source, field reflect.Value) error {
	t := field.Type()
	if flow.IsInput(t) {
		in, err := source.Describe(ctx, flow.AsInput(field).Location)
		field.Set(reflect.ValueOf(in).Convert(t))
		return err
	}
	if !flow.IsList(t) || !flow.IsInput(t.Elem()) {
		return nil
	}
	var patterns []string
	for _, pattern := range flow.Elements(field) {
		patterns = append(patterns, flow.AsInput(pattern).Location)
	}
	inputs, err := flow.DescribeAll(ctx, source, patterns)
	if err != nil {
		return err
	}
	found := reflect.MakeSlice(t, len(inputs), len(inputs))
	for i := range inputs {
		found.Index(i).Set(reflect.ValueOf(&inputs[i]).Elem().Convert(t.Elem()))
	}
	field.Set(found)
	return nil
}

func digest(values map[string][]any) (string, error) {
	canonical, err := json.Marshal(values) // with its keys sorted
	sum := sha256.Sum256(canonical)
	return hex.EncodeToString(sum[:16]), err
}
