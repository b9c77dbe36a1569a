// Package logging sends every log line of the process through one slog
// handler: lite's own, Kubernetes' (klog) and kine's (logrus).
package logging

import (
	"context"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/lmittmann/tint"
	"golang.org/x/term"

	"github.com/lite/lite/pkg/config"
	_ "github.com/lite/lite/pkg/logging/etcdclient"
)

// NewHandler returns the handler for a level and a format.
func NewHandler(out *os.File, level slog.Level, format config.LogFormat) slog.Handler {
	// JOURNAL_STREAM alone does not say so, as children inherit it.
	toJournal, _ := journal.StderrIsJournalStream()
	switch {
	case format == config.LogJSON:
		return slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level})
	case format == config.LogAuto && toJournal && out == os.Stderr:
		return newJournalHandler(out, level)
	case format == config.LogAuto && term.IsTerminal(int(out.Fd())):
		return tint.NewTextHandler(out, &tint.Options{Level: level, TimeFormat: time.TimeOnly, NoColor: os.Getenv("NO_COLOR") != ""})
	}
	return tint.NewTextHandler(out, &tint.Options{Level: level, TimeFormat: "2006-01-02T15:04:05.000Z07:00", NoColor: true})
}

// journalHandler starts each line with its syslog priority, and leaves time
// and level to the journal.
type journalHandler struct {
	slog.Handler
	out *prefixWriter
}

type prefixWriter struct {
	sync.Mutex
	prefix string
	out    io.Writer
}

func (w *prefixWriter) Write(line []byte) (int, error) {
	_, err := w.out.Write(append([]byte(w.prefix), line...))
	return len(line), err
}

func newJournalHandler(out io.Writer, level slog.Level) slog.Handler {
	w := &prefixWriter{out: out}
	return journalHandler{tint.NewTextHandler(w, &tint.Options{
		Level: level, NoColor: true,
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if len(groups) == 0 && (a.Key == slog.TimeKey || a.Key == slog.LevelKey) {
				return slog.Attr{}
			}
			return a
		},
	}), w}
}

func (h journalHandler) Handle(ctx context.Context, r slog.Record) error {
	h.out.Lock()
	defer h.out.Unlock()
	switch {
	case r.Level >= slog.LevelError:
		h.out.prefix = "<3>"
	case r.Level >= slog.LevelWarn:
		h.out.prefix = "<4>"
	case r.Level >= slog.LevelInfo:
		h.out.prefix = "<6>"
	default:
		h.out.prefix = "<7>"
	}
	return h.Handler.Handle(ctx, r)
}

func (h journalHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return journalHandler{h.Handler.WithAttrs(attrs), h.out}
}

func (h journalHandler) WithGroup(name string) slog.Handler {
	return journalHandler{h.Handler.WithGroup(name), h.out}
}
