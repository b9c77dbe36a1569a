package logging

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	repeatInterval = 15 * time.Minute
	maxKinds       = 256
)

// repeats lets each kind of error through once per interval, so that a fault
// that stays unfixed does not wear out the journal's flash.
type repeats struct {
	mu    sync.Mutex
	kinds map[string]*repeat
}

type repeat struct {
	logged  time.Time
	skipped int
}

// pass returns the record to log in place of one of this kind, unless it is too soon for another.
func (r *repeats) pass(record slog.Record, kind string) (slog.Record, bool) {
	skipped, ok := r.admit(kind, time.Now())
	if skipped > 0 {
		record = record.Clone()
		record.Add("repeats", skipped)
	}
	return record, ok
}

// admit reports whether to log this kind now, and how many were skipped since it last was.
func (r *repeats) admit(kind string, now time.Time) (skipped int, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if seen := r.kinds[kind]; seen != nil {
		if now.Sub(seen.logged) < repeatInterval {
			seen.skipped++
			return 0, false
		}
		skipped = seen.skipped
	} else if r.kinds == nil || len(r.kinds) >= maxKinds {
		r.kinds = map[string]*repeat{}
	}
	r.kinds[kind] = &repeat{logged: now}
	return skipped, true
}

// LimitRepeats returns a handler for lite's own lines. It moves a warning or an
// error that has just been logged to debug level.
func LimitRepeats(out slog.Handler) slog.Handler { return limitHandler{out, &repeats{}} }

type limitHandler struct {
	slog.Handler
	repeats *repeats
}

func (h limitHandler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level < slog.LevelWarn {
		return h.Handler.Handle(ctx, r)
	}
	// lite's lines name their file or object, so they differ unless they are the same.
	line := r.Message
	r.Attrs(func(a slog.Attr) bool {
		line += " " + a.String()
		return true
	})
	r, ok := h.repeats.pass(r, line)
	if !ok {
		r.Level = slog.LevelDebug
		if !h.Enabled(ctx, r.Level) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, r)
}

func (h limitHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return limitHandler{h.Handler.WithAttrs(attrs), h.repeats}
}

func (h limitHandler) WithGroup(name string) slog.Handler {
	return limitHandler{h.Handler.WithGroup(name), h.repeats}
}
