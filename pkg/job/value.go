package job

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

var (
	durationType = reflect.TypeFor[time.Duration]()
	timeType     = reflect.TypeFor[time.Time]()
)

func writesText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func elementType(t reflect.Type) reflect.Type {
	if flow.IsList(t) {
		return t.Elem()
	}
	return t
}

// typeName words t for people, or returns "" if no parameter can have that type.
func typeName(t reflect.Type) string {
	zero := reflect.Zero(t)
	switch {
	case flow.IsInput(t):
		return "file"
	case t == durationType:
		return "duration"
	case t == timeType:
		return "time"
	case flow.ReadsText(t), t.Kind() == reflect.String:
		return "text"
	case t.Kind() == reflect.Bool:
		return "bool"
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	case flow.IsList(t) && !flow.IsList(t.Elem()) && typeName(t.Elem()) != "":
		return typeName(t.Elem()) + flow.ListMark
	}
	return ""
}

// setText sets v from what a person typed, or appends to v if it is a list.
func setText(v reflect.Value, text string) error {
	t := v.Type()
	if flow.IsList(t) {
		v.Set(reflect.Append(v, reflect.Zero(t.Elem())))
		return setText(v.Index(v.Len()-1), text)
	}
	if flow.ReadsText(t) && t != timeType {
		return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text)) //nolint:errcheck // ReadsText said so
	}
	set := func(value any, err error) error {
		if err != nil {
			return fmt.Errorf("%q is not a valid %s", text, example[typeName(t)])
		}
		v.Set(reflect.ValueOf(value).Convert(t))
		return nil
	}
	switch {
	case flow.IsInput(t):
		return set(flow.Input{Location: text}, nil)
	case t == durationType:
		return set(time.ParseDuration(text))
	case t == timeType && len(text) == len(time.DateOnly):
		return set(time.Parse(time.DateOnly, text))
	case t == timeType:
		return set(time.Parse(time.RFC3339, text))
	case t.Kind() == reflect.Bool:
		return set(strconv.ParseBool(text))
	case v.CanInt():
		return set(strconv.ParseInt(text, 10, t.Bits()))
	case v.CanUint():
		return set(strconv.ParseUint(text, 10, t.Bits()))
	case v.CanFloat():
		return set(strconv.ParseFloat(text, t.Bits()))
	}
	return set(text, nil)
}

var example = map[string]string{
	"duration": "duration, such as 90s or 2h",
	"time":     "time, such as 2024-03-31 or 2024-03-31T12:00:00Z",
	"bool":     "bool: true or false",
	"integer":  "integer for this parameter",
	"number":   "number, such as 1.5",
}
