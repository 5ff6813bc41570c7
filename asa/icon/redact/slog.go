package redact

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/go-json-experiment/json/jsontext"
)

// Handler returns a handler that redacts each message and attribute before next sees it.
func Handler(next slog.Handler) slog.Handler {
	if _, done := next.(handler); done {
		return next
	}
	return handler{next}
}

type handler struct{ slog.Handler }

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	clean := slog.NewRecord(r.Time, r.Level, Text(r.Message), r.PC)
	for a := range r.Attrs {
		clean.AddAttrs(attr(a))
	}
	return h.Handler.Handle(ctx, clean)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(each(attrs))}
}

func (h handler) WithGroup(name string) slog.Handler { return handler{h.Handler.WithGroup(name)} }

func each(attrs []slog.Attr) []slog.Attr {
	clean := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		clean[i] = attr(a)
	}
	return clean
}

// attr leaves a value that holds no secret as it is, for next to format.
func attr(a slog.Attr) slog.Attr {
	if a.Value = a.Value.Resolve(); a.Value.Kind() == slog.KindGroup {
		return slog.Attr{Key: a.Key, Value: slog.GroupValue(each(a.Value.Group())...)}
	}
	var text string
	switch v := a.Value.Any().(type) {
	case []byte:
		text = string(v)
	case jsontext.Value:
		text = string(v)
	default:
		text = fmt.Sprintf("%+v", v)
	}
	if holdsSecret(a.Key, text) {
		return slog.String(a.Key, Mask)
	} else if clean := Text(text); clean != text {
		return slog.String(a.Key, clean)
	}
	return a
}
