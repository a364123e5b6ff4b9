package flow

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// Decode reads a stored value; none at all gives the zero T. A value that does
// not fit T was stored by a different build of the job, so the error declines.
func Decode[T any](raw JSON) (T, error) {
	var value T
	if len(raw) == 0 {
		return value, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		return value, Decline(fmt.Errorf("the stored value does not fit this build's %T: %w", value, err))
	}
	return value, nil
}

// Storable reports a type that would lose data on its way through JSON. A
// checkpoint with an unexported field would resume from the wrong place.
func Storable[T any]() error {
	if err := storable(reflect.TypeFor[T](), map[reflect.Type]bool{}); err != nil {
		return fmt.Errorf("%s cannot be stored as JSON: %w", reflect.TypeFor[T](), err)
	}
	return nil
}

func storable(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || decodesItself(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return errors.New("it holds a " + t.Kind().String())
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return storable(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("json") == "-" {
				continue
			}
			if !field.IsExported() && !field.Anonymous {
				return fmt.Errorf("field %s is not exported", field.Name)
			}
			if err := storable(field.Type, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

func decodesItself(t reflect.Type) bool {
	_, asJSON := reflect.PointerTo(t).MethodByName("UnmarshalJSON")
	_, asText := reflect.PointerTo(t).MethodByName("UnmarshalText")
	return asJSON || asText
}
