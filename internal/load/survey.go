package load

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
)

// lastSurvey is kept because admission, the scan and the load all ask for the same.
type lastSurvey struct {
	sync.Mutex
	sources        []source
	maxRecordBytes int // the setting that they were sampled with
}

// glimpse is what the first records of an input show.
type glimpse struct {
	keys     []string
	zoneless []string        // input columns with times that name no zone
	reached  map[string]bool // by column, whether its path leads to a value
	padded   bool            // every field but the first begins with a space, in the header too
}

// survey returns the sources of inputs, which the caller must not change.
func (l *loader) survey(ctx context.Context, env *step.Env, which Inputs) ([]source, error) {
	l.surveyed.Lock()
	defer l.surveyed.Unlock()
	if env.Step == l.name { // the plan of the load itself is the last to ask
		defer func() { l.surveyed.sources = nil }()
	}
	inputs := which.of(env)
	known, limit := l.surveyed.sources, env.Engine.Settings.MaxRecordBytes
	same := func(s source, in flow.Input) bool { return s.Input == file.Input(in) && in.Version != "" }
	if len(known) != len(inputs) || limit != l.surveyed.maxRecordBytes {
		known = nil
	} else if slices.EqualFunc(known, inputs, same) {
		return known, nil
	}
	// Of several failures, this returns the first input's.
	sources := make([]source, len(inputs))
	copy(sources, known)
	if err := flow.ForEachWith(len(inputs), func() func(int) error {
		v := l.newSurveyor(env, sources)
		return func(i int) error {
			if same(sources[i], inputs[i]) {
				return nil
			}
			return v.survey(ctx, i, inputs[i])
		}
	}); err != nil {
		return nil, err
	}
	if ctx.Err() == nil { // or a sample may have been cut short
		l.surveyed.sources, l.surveyed.maxRecordBytes = sources, limit
	}
	return sources, nil
}

// Describer is the Output of a [Step]. It finds the step's inputs, as flow.DescribeAll does.
type Describer interface {
	DescribeAll(ctx context.Context, from flow.Source, patterns []string) ([]flow.Input, error)
}

// DescribeAll surveys each small input while it is in memory. One that fails is left to
// survey, which says why once the run gets that far.
func (l *loader) DescribeAll(ctx context.Context, from flow.Source, patterns []string) ([]flow.Input, error) {
	var sources []source
	inputs, err := flow.DescribeAllWith(ctx, from, patterns, func(locations int) flow.Describer {
		if sources == nil {
			sources = make([]source, locations)
		}
		v := l.newSurveyor(&step.Env{Engine: &flow.Engine{Source: from}}, sources)
		return func(i int, location string) (flow.Input, error) {
			in, err := v.reader.describe(ctx, location)
			if err == nil && in == v.reader.held && v.survey(ctx, i, in) != nil {
				sources[i] = source{}
			}
			return in, err
		}
	})
	if err == nil && ctx.Err() == nil {
		l.surveyed.Lock()
		defer l.surveyed.Unlock()
		l.surveyed.sources, l.surveyed.maxRecordBytes = sources, 0
	}
	return inputs, err
}

// surveyor is one of the goroutines that fill in sources.
type surveyor struct {
	loader  *loader
	env     step.Env // opens inputs through reader
	reader  rereader
	sources []source
	last    *source
}

func (l *loader) newSurveyor(env *step.Env, sources []source) *surveyor {
	v := &surveyor{loader: l, env: *env, reader: rereader{Source: env.Engine.Source}, sources: sources}
	v.env.Engine = &flow.Engine{Records: env.Engine.Records, Settings: env.Engine.Settings, Source: &v.reader}
	return v
}

// survey looks at the start of the ith input.
func (v *surveyor) survey(ctx context.Context, i int, in flow.Input) error {
	s := &v.sources[i]
	*s = source{File: i}
	s.Input = file.Input(in)
	if err := v.loader.surveyOne(ctx, &v.env, &v.reader, s, 1000/len(v.sources)); err != nil {
		return err
	}
	s.borrow(v.last)
	v.last = s
	return nil
}

// borrow drops what s has in common with another source, which may be nil, in favour of that one's copy.
func (s *source) borrow(from *source) {
	if !s.readsLike(from) {
		return
	}
	s.Dialect.Columns, s.Commas = from.Dialect.Columns, from.Commas
	if slices.Equal(s.keys, from.keys) && slices.Equal(s.zoneless, from.zoneless) && maps.Equal(s.reached, from.reached) && s.padded == from.padded {
		s.glimpse = from.glimpse
	}
}

// surveyOne completes a source that has its input, and share of the records to sample.
func (l *loader) surveyOne(ctx context.Context, env *step.Env, held *rereader, s *source, share int) (err error) {
	switch s.Format = file.Format(l.Format); l.Format {
	case "":
		s.Format, err = file.DetectFormat(ctx, env, s.Input)
	case "tsv":
		s.Format = file.FormatCSV
	}
	switch {
	case err != nil:
	case s.Format == file.FormatCSV:
		s.Dialect, err = file.DetectDialect(ctx, env, s.Input, l.csvOptions())
	case l.Encoding != "" && fold(l.Encoding) != "utf-8" && fold(l.Encoding) != "utf8":
		err = step.Hint(errors.New(s.Input.Location+" is JSON, which is always read as UTF-8"), "save it as UTF-8, and leave out --encoding")
	}
	if err == nil {
		err = s.sample(ctx, env, share, l.Columns, held.lacksCommas(s))
	}
	if err == nil && s.padded && l.Spaces == "" {
		err = step.Hint(errors.New(s.Input.Location+" has a space after each delimiter, which may or may not belong to the values"),
			"pass --spaces trim or --spaces keep")
	}
	return err
}

// sample learns from the first records. It leaves bad ones for the load to report.
// Times with no zone, which only earn a remark, are looked for in no more than its share.
func (s *source) sample(ctx context.Context, env *step.Env, share int, mapped map[string]string, lacksCommas bool) error {
	reader := s.reader()
	if err := reader.Open(ctx, env, file.Offset{}); err != nil {
		return err
	}
	defer reader.Close()
	s.Commas, s.glimpse = map[string]bool{}, &glimpse{reached: map[string]bool{}}
	paths := map[string]path{}
	for column, source := range mapped {
		if p, _ := parsePath(source); len(p) > 1 { // Check has passed
			paths[column] = p
		}
	}
	seen, pointed, names := map[string]bool{}, map[string]bool{}, headerNames(s.Dialect.Columns)
	var scratch []byte
	meet := func(name string) {
		if !seen[name] {
			seen[name], s.keys = true, append(s.keys, name)
		}
	}
	records := 0
	look := func(name string, text []byte) {
		// Most values can settle nothing, and with many files it pays to see that first.
		if records > share && s.Dialect.Delimiter != ';' && bytes.IndexByte(text, ',') < 0 {
			return
		}
		var style numberStyle
		switch scratch, style = readNumber(scratch[:0], text, 0); style {
		case commaDecimal, openComma:
			s.Commas[name] = true
		case pointDecimal:
			pointed[name] = true
		case notNumber:
			if d, ok := readDate(text); ok && readClock(d.clock).zone == nil && !slices.Contains(s.zoneless, name) {
				s.zoneless = append(s.zoneless, name)
			}
		default:
		}
	}
	spaced, flush := 0, 0
	for size := 0; records < max(share, 50) && size < 1<<20; records++ {
		if records > share && lacksCommas && flush > 0 && s.Dialect.Delimiter != ';' {
			break // the rest can settle nothing
		}
		r, err := reader.Read(ctx)
		if err != nil && !step.IsReject(err) {
			break
		}
		for i := 0; r.row != nil && i < len(r.row.Fields); i++ {
			field := r.row.Fields[i]
			if i >= len(s.keys) {
				meet(names[i])
			}
			look(names[i], field)
			if size += len(field); i > 0 && len(field) > 0 && field[0] == ' ' {
				spaced++
			} else if flush == 0 && i > 0 && len(field) > 0 && !bytes.ContainsAny(field, "\"\n"+string(rune(s.Dialect.Delimiter))) { // which would need quotes
				flush++
			}
		}
		if size += len(r.data); r.data != nil {
			_ = file.EachMember(r.data, func(name []byte, v file.Value) {
				text, _ := v.Text(ctx)
				key := string(name)
				meet(key)
				look(key, text)
				for column, p := range paths {
					if fold(p[0].name) == fold(string(name)) {
						s.reached[column] = s.reached[column] || !p[1:].follow(v).IsNull()
					}
				}
			})
		}
	}
	s.padded = spaced > 0 && flush == 0 && !slices.ContainsFunc(s.Dialect.Columns[1:], func(name string) bool { return name != "" && name[0] != ' ' })
	if s.Dialect.Delimiter == ';' { // the delimiter of those who write a decimal comma
		for _, name := range names {
			if !pointed[name] {
				s.Commas[name] = true
			}
		}
	}
	return nil
}
