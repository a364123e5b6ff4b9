package flow

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"strings"
)

// Param describes one parameter to people.
type Param struct {
	Name        string   `json:"name"`
	Type        string   `json:"type"`
	Help        string   `json:"help,omitempty"`
	Default     string   `json:"default,omitempty"`
	OneOf       []string `json:"one_of,omitempty"`
	Required    bool     `json:"required"`
	Identifying bool     `json:"identifying"`
}

// ListMark ends the Type of a parameter that may be given many times.
const ListMark = "..."

// Usage shows how p is typed on a command line.
func (p Param) Usage() string {
	word := p.Name + "=" + cmp.Or(strings.Join(p.OneOf, "|"), strings.ToUpper(p.Type))
	if p.Required {
		return word
	}
	return "[" + word + "]"
}

// ParamName returns the name of the parameter that a struct's field is, or "" if it is none.
func ParamName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if !field.IsExported() || field.Anonymous || name == "-" {
		return ""
	}
	return cmp.Or(name, strings.ToLower(field.Name))
}

// ParamFields returns the fields of P that are parameters, by name.
func ParamFields[P any]() map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	if t := reflect.TypeFor[P](); t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			fields[ParamName(field)] = field
		}
	}
	delete(fields, "")
	return fields
}

// IsInput recognises file.Input, which has the fields of Input.
func IsInput(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[Input]())
}

// AsInput converts a value of a type that IsInput.
func AsInput(v reflect.Value) Input {
	in, _ := reflect.TypeAssert[Input](v.Convert(reflect.TypeFor[Input]()))
	return in
}

// ReadsText reports whether t has a spelling of its own.
func ReadsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// IsList reports whether a parameter of type t has many values.
func IsList(t reflect.Type) bool { return t.Kind() == reflect.Slice && !ReadsText(t) }

// Elements returns the values of a list, or else the value itself.
func Elements(v reflect.Value) []reflect.Value {
	if !IsList(v.Type()) {
		return []reflect.Value{v}
	}
	values := make([]reflect.Value, v.Len())
	for i := range values {
		values[i] = v.Index(i)
	}
	return values
}

// TextOf returns v, which must be addressable, as a person would type it.
func TextOf(v reflect.Value) string {
	if writer, ok := reflect.TypeAssert[encoding.TextMarshaler](v.Addr()); ok {
		if text, err := writer.MarshalText(); err == nil { // an error shows when v is stored
			return string(text)
		}
	}
	return fmt.Sprint(v.Interface())
}
