package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// description is the part of OpenAPI that ours uses.
type description struct {
	Paths      map[string]struct{ Get, Post *operation }
	Components struct {
		Responses map[string]response
		Schemas   map[string]schema
	}
}

type operation struct {
	Parameters []struct{ Name string }
	Responses  map[string]response
}

type response struct {
	Ref     string `json:"$ref"`
	Content map[string]struct{ Schema schema }
}

type schema struct {
	Ref        string `json:"$ref"`
	Type       json.RawMessage
	Enum       []any
	Required   []string
	Properties map[string]schema
	Items      *schema
	AllOf      []schema
}

var described = sync.OnceValue(func() (d description) {
	text, err := files.ReadFile("openapi.json")
	if err == nil {
		err = json.Unmarshal(text, &d)
	}
	if err != nil {
		panic(err)
	}
	return d
})

func TestDescriptionListsTheRoutes(t *testing.T) {
	t.Parallel()
	var routed, listed []string
	for path, methods := range new(server).routes() {
		for method := range methods {
			routed = append(routed, method+" "+apiRoot+path)
		}
	}
	for path, item := range described().Paths {
		for method, op := range map[string]*operation{"GET": item.Get, "POST": item.Post} {
			if op != nil {
				listed = append(listed, method+" "+path)
			}
		}
	}
	slices.Sort(routed)
	if slices.Sort(listed); !slices.Equal(routed, listed) {
		t.Errorf("the routes are\n%q\nand the description has\n%q", routed, listed)
	}
}

func TestDescriptionListsTheFieldsOfBodies(t *testing.T) {
	t.Parallel()
	for name, body := range map[string]any{"Launch": launchBody{}, "Restart": restartBody{}} {
		text, err := json.Marshal(body)
		must(t, err)
		read := slices.Sorted(maps.Keys(decoded[map[string]any](answer{t: t, body: string(text)})))
		if listed := slices.Sorted(maps.Keys(described().Components.Schemas[name].Properties)); !slices.Equal(read, listed) {
			t.Errorf("%s has the fields %q, and its description %q", name, read, listed)
		}
	}
}

var pathParameter = regexp.MustCompile(`\{\w+\}`)

// checkDescribed fails the test if the description does not foresee an answer, or the query that got it.
func checkDescribed(request *http.Request, a answer) {
	a.t.Helper()
	for pattern, item := range described().Paths {
		op := map[string]*operation{"GET": item.Get, "POST": item.Post}[request.Method]
		if matches, _ := path.Match(pathParameter.ReplaceAllString(pattern, "*"), request.URL.Path); !matches || op == nil {
			continue
		}
		for name := range request.URL.Query() {
			if a.status == http.StatusOK && !slices.Contains(op.Parameters, struct{ Name string }{name}) {
				a.t.Errorf("%s: the parameter %s is not described", a.request, name)
			}
		}
		want := op.Responses[strconv.Itoa(a.status)]
		if want.Ref != "" {
			want = described().Components.Responses[path.Base(want.Ref)]
		}
		content, ok := want.Content[a.header.Get("Content-Type")]
		if !ok {
			a.t.Errorf("%s: the answer %d %.300s is not described", a.request, a.status, a.body)
		} else if a.header.Get("Content-Type") == "application/json" {
			for _, mismatch := range content.Schema.check("body", decoded[any](a)) {
				a.t.Errorf("%s: %s", a.request, mismatch)
			}
		}
	}
}

// flat follows references, and merges the parts of an allOf.
func (s schema) flat() schema {
	if s.Ref != "" {
		return described().Components.Schemas[path.Base(s.Ref)].flat()
	}
	if s.AllOf != nil {
		s.Properties = map[string]schema{}
	}
	for _, part := range s.AllOf {
		part = part.flat()
		s.Type, s.Required = part.Type, slices.Concat(s.Required, part.Required)
		maps.Copy(s.Properties, part.Properties)
	}
	return s
}

func (s schema) check(at string, value any) (mismatches []string) {
	if s = s.flat(); s.Type == nil {
		return nil
	}
	kind := "null"
	switch value := value.(type) {
	case string:
		kind = "string"
	case bool:
		kind = "boolean"
	case float64:
		if kind = "number"; value == math.Trunc(value) && strings.Contains(string(s.Type), "integer") {
			kind = "integer"
		}
	case []any:
		for kind = "array"; s.Items != nil && len(value) > 0; value = value[1:] {
			mismatches = append(mismatches, s.Items.check(at+"[]", value[0])...)
		}
	case map[string]any:
		kind = "object"
		for _, name := range s.Required {
			if _, ok := value[name]; !ok {
				mismatches = append(mismatches, at+" lacks "+name)
			}
		}
		for name, member := range value {
			property, ok := s.Properties[name]
			if !ok {
				mismatches = append(mismatches, at+"."+name+" is not described")
			}
			mismatches = append(mismatches, property.check(at+"."+name, member)...)
		}
	}
	if !strings.Contains(string(s.Type), kind) || s.Enum != nil && !slices.Contains(s.Enum, value) {
		mismatches = append(mismatches, fmt.Sprintf("%s is %v, not %s %v", at, value, s.Type, s.Enum))
	}
	return mismatches
}
