package load

import (
	"bytes"
	"context"
	"errors"
	"io"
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
	sources []source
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
	inputs := which.of(env)
	if slices.EqualFunc(l.surveyed.sources, inputs, func(s source, in flow.Input) bool { return s.Input == file.Input(in) && in.Version != "" }) {
		return l.surveyed.sources, nil
	}
	sources, err := l.surveyAll(ctx, env, inputs)
	if ctx.Err() == nil { // or a sample may have been cut short
		l.surveyed.sources = sources
	}
	return sources, err
}

// surveyAll looks at the start of each input, several at a time. Of several failures, it returns the first input's.
func (l *loader) surveyAll(ctx context.Context, env *step.Env, inputs []flow.Input) ([]source, error) {
	sources := make([]source, len(inputs))
	err := flow.ForEachWith(len(inputs), func() func(int) error {
		own, held := *env, &rereader{Source: env.Engine.Source}
		own.Engine = &flow.Engine{Records: env.Engine.Records, Settings: env.Engine.Settings, Source: held}
		var last *source
		return func(i int) error {
			s := &sources[i]
			s.Input, s.File = file.Input(inputs[i]), i
			if err := l.surveyOne(ctx, &own, held, s, 1000/len(inputs)); err != nil {
				return err
			}
			s.borrow(last)
			last = s
			return nil
		}
	})
	if err != nil {
		return nil, err
	}
	return sources, nil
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

// rereader holds a small input in memory, since a survey opens it several times.
type rereader struct {
	flow.Source
	held    flow.Input
	content bytes.Buffer
}

func (r *rereader) Open(ctx context.Context, in flow.Input, offset int64) (io.ReadCloser, error) {
	const small = 256 << 10
	if in != r.held && in.Size <= small {
		r.held = flow.Input{}
		r.content.Reset()
		r.content.Grow(int(in.Size) + bytes.MinRead)
		content, err := r.Source.Open(ctx, in, 0)
		if err != nil {
			return nil, err
		}
		// One that unpacks to more, or is damaged, is left to be read as a large one is.
		if n, err := r.content.ReadFrom(io.LimitReader(content, small+1)); errors.Join(err, content.Close()) == nil && n <= small {
			r.held = in
		}
	}
	if in != r.held {
		return r.Source.Open(ctx, in, offset)
	}
	return heldContent{bytes.NewBuffer(r.content.Bytes()[min(offset, int64(r.content.Len())):])}, nil
}

// heldContent has a buffer's Next, with which detection copies nothing.
type heldContent struct{ *bytes.Buffer }

func (heldContent) Close() error { return nil }

// lacksCommas reports whether it is plain that no value of a CSV source holds a comma.
func (r *rereader) lacksCommas(s *source) bool {
	sign := byte(',')
	if s.Dialect.Delimiter == ',' {
		sign = '"'
	}
	return s.Format == file.FormatCSV && s.Dialect.Encoding == "" && r.held == flow.Input(s.Input) &&
		bytes.IndexByte(r.content.Bytes()[min(s.Dialect.Start, int64(r.content.Len())):], sign) < 0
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
