package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// NoParams is the parameters of a job that has none.
type NoParams = step.None

// param is one field of a parameter struct.
type param struct {
	flow.Param
	index []int
}

// paramSet is the fields of P.
type paramSet[P any] []param

func describeParams[P any]() (paramSet[P], error) {
	t := reflect.TypeFor[P]()
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("parameters must be a struct, not %s", t)
	}
	var set paramSet[P]
	problems := []error{flow.Storable[P]()}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && (field.Type.Kind() != reflect.Struct || flow.ReadsText(field.Type) || flow.IsInput(field.Type) || name != "") {
			return nil, fmt.Errorf("only a plain struct of parameters can be embedded: give the %s field a name", field.Type)
		}
		if name = flow.ParamName(field); name == "" {
			continue
		}
		p, err := describeField(name, field)
		if err == nil && set.find(p.Name) >= 0 {
			err = errors.New("two fields have this name")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("parameter %s: %w", p.Name, err))
		}
		set = append(set, p)
	}
	return set, errors.Join(problems...)
}

func describeField(name string, field reflect.StructField) (param, error) {
	p := param{index: field.Index, Param: flow.Param{
		Name: name, Type: typeName(field.Type), Help: field.Tag.Get("help"), Default: field.Tag.Get("default"), Identifying: true,
	}}
	if oneOf := field.Tag.Get("oneof"); oneOf != "" {
		p.OneOf = strings.Split(oneOf, ",")
	}
	for flag := range strings.SplitSeq(field.Tag.Get("param"), ",") {
		switch flag {
		case "":
		case "required":
			p.Required = true
		case "tuning":
			p.Identifying = false
		default:
			return p, fmt.Errorf("the param tag takes required and tuning, not %q", flag)
		}
	}
	if p.Type == "" {
		return p, fmt.Errorf("its type %s cannot be given as text", field.Type)
	}
	if t := elementType(field.Type); flow.ReadsText(t) && t.Kind() != reflect.String && !writesText(t) {
		return p, fmt.Errorf("its type %s needs a MarshalText method too, so that it can be stored", t)
	}
	if p.Default == "" {
		return p, nil
	}
	if p.Required {
		return p, errors.New("it is required, so its default would never be used")
	}
	value := reflect.New(field.Type).Elem()
	if err := setText(value, p.Default); err != nil {
		return p, fmt.Errorf("its default: %w", err)
	}
	return p, p.check(value)
}

func (set paramSet[P]) find(name string) int {
	return slices.IndexFunc(set, func(p param) bool { return strings.EqualFold(p.Name, name) })
}

func (set paramSet[P]) public() []flow.Param {
	params := make([]flow.Param, len(set))
	for i, p := range set {
		params[i] = p.Param
	}
	return params
}

// parse reads name=value words, which amend base if there is one.
func (set paramSet[P]) parse(base flow.JSON, words []string) (flow.JSON, error) {
	params, err := flow.Decode[P](base)
	if err != nil {
		return nil, err
	}
	texts, err := flow.ReadWords(set.public(), words)
	if err != nil {
		return nil, err
	}
	for i, p := range set {
		if texts[i] != nil {
			if err := p.set(reflect.ValueOf(&params).Elem().FieldByIndex(p.index), texts[i]); err != nil {
				return nil, err
			}
		}
	}
	if base != nil {
		return json.Marshal(&params)
	}
	return set.complete(&params, func(p param) bool { return texts[set.find(p.Name)] != nil })
}

func (p param) set(field reflect.Value, texts []string) error {
	field.SetZero()
	for _, text := range texts {
		if err := setText(field, text); err != nil {
			return fmt.Errorf("parameter %s: %w", p.Name, err)
		}
	}
	return p.check(field)
}

// encode takes a P from a Go program, in which a zero field was not given unless
// it is a number or a bool, whose zero means something.
func (set paramSet[P]) encode(value any) (flow.JSON, error) {
	params, ok := value.(P)
	if !ok {
		return nil, fmt.Errorf("the parameters are a %T, not a %T", value, params)
	}
	return set.complete(&params, func(p param) bool {
		field := reflect.ValueOf(params).FieldByIndex(p.index)
		literal := field.Kind() == reflect.Bool || field.CanInt() || field.CanUint() || field.CanFloat()
		// An optional field with no default is zero either way, whatever its oneof.
		return !field.IsZero() || literal && (p.Required || p.Default != "")
	})
}

// complete fills in the defaults, and checks each field against its tags.
func (set paramSet[P]) complete(params *P, given func(param) bool) (flow.JSON, error) {
	for _, p := range set {
		field := reflect.ValueOf(params).Elem().FieldByIndex(p.index)
		switch {
		case given(p):
			if err := p.check(field); err != nil {
				return nil, err
			}
		case p.Required:
			return nil, flow.Missing(set.public(), p.Name)
		case p.Default != "":
			if err := setText(field, p.Default); err != nil {
				return nil, err
			}
		}
	}
	return json.Marshal(params)
}

func (p param) check(field reflect.Value) error {
	for _, value := range flow.Elements(field) {
		switch text := flow.TextOf(value); {
		case flow.HoldsPassword(text):
			return flow.ErrPassword
		case !utf8.ValidString(text): // JSON would store another text
			return fmt.Errorf("parameter %s is %q, which is not UTF-8", p.Name, text)
		case value.CanFloat() && (math.IsNaN(value.Float()) || math.IsInf(value.Float(), 0)):
			return fmt.Errorf("parameter %s is %s, but must be a finite number", p.Name, text)
		case p.Allows(text) != nil:
			return p.Allows(text)
		}
	}
	return nil
}
