package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/worker"
)

// plainHandler logs for a person who is watching one run: no times, and no
// attributes that would be the same on every line.
type plainHandler struct {
	out   io.Writer
	level slog.Leveler
	attrs []slog.Attr
}

func (h *plainHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= h.level.Level()
}
func (h *plainHandler) WithGroup(string) slog.Handler { return h }

func (h *plainHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &plainHandler{h.out, h.level, slices.Concat(h.attrs, attrs)}
}

func (h *plainHandler) Handle(_ context.Context, record slog.Record) error {
	var line strings.Builder
	line.WriteString(record.Message)
	add := func(attr slog.Attr) bool {
		if attr.Key != "job" && attr.Key != "execution" {
			fmt.Fprintf(&line, "  %s=%v", attr.Key, attr.Value.Resolve())
		}
		return true
	}
	record.Attrs(add)
	for _, attr := range h.attrs {
		add(attr)
	}
	_, err := fmt.Fprintln(h.out, printable(flow.Redact(line.String())))
	return err
}

// logResident switches to the structured lines that suit a long-lived process.
func (a *app) logResident() {
	options := &slog.HandlerOptions{Level: min(a.level.Level(), worker.LevelRoutine), ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.LevelKey && attr.Value.Any() == worker.LevelRoutine {
			attr.Value = slog.AnyValue(slog.LevelInfo)
		}
		if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
			if text := attr.Value.String(); flow.Redact(text) != text {
				attr.Value = slog.StringValue(flow.Redact(text))
			}
		}
		return attr
	}}
	if a.json {
		a.log = slog.New(slog.NewJSONHandler(a.stderr, options))
	} else {
		a.log = slog.New(slog.NewTextHandler(a.stderr, options))
	}
}
