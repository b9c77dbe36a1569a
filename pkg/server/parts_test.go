package server

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestPartsStopInReverseAndInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, stuck := newParts(slog.New(slog.DiscardHandler)), make(chan struct{})
		defer close(stuck)
		var stopped []string
		for _, name := range []string{"first", "second"} {
			p.add(name, partGrace).run(func(ctx context.Context) error {
				<-ctx.Done()
				stopped = append(stopped, name)
				return ctx.Err()
			})
		}
		p.add("stuck", partGrace).run(func(context.Context) error { <-stuck; return nil })
		broken := errors.New("broken")
		p.add("last", partGrace).run(func(context.Context) error { return broken })

		began := time.Now()
		if err := p.stop(<-p.failed); !errors.Is(err, broken) || err.Error() != "last: broken" {
			t.Errorf("got %v", err)
		}
		if !slices.Equal(stopped, []string{"second", "first"}) || time.Since(began) != partGrace {
			t.Errorf("stopped %v in %s", stopped, time.Since(began))
		}
	})
}
