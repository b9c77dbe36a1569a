package systemd

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWatchdogStarvesOnlyIfARestartWouldHelp(t *testing.T) {
	const period = 5 * time.Minute
	answers := func(context.Context) error { return nil }
	hangs := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	for name, c := range map[string]struct {
		api, datastore func(context.Context) error
		diskTakes      time.Duration
		diskErr        error
		starves        bool
	}{
		"healthy":             {api: answers, datastore: answers},
		"the API hangs":       {api: hangs, datastore: answers, starves: true},
		"the datastore hangs": {api: answers, datastore: hangs, starves: true},
		"the disk is slow":    {api: answers, datastore: hangs, diskTakes: 3 * time.Second},
		"the disk stalls":     {api: answers, datastore: hangs, diskTakes: 3 * period},
		"the disk fails":      {api: answers, datastore: hangs, diskErr: errors.New("I/O error")},
	} {
		synctest.Test(t, func(t *testing.T) {
			fed, longest, probes := time.Now(), time.Duration(0), 0
			feed := func() { longest, fed = max(longest, time.Since(fed)), time.Now() }
			ctx, cancel := context.WithTimeout(t.Context(), 10*period)
			defer cancel()
			dog := Watchdog{
				Log: slog.New(slog.DiscardHandler), Period: period, Feed: feed, API: c.api, Datastore: c.datastore, Disk: &DiskProbe{},
			}
			dog.Disk.write = func() error {
				probes++
				time.Sleep(c.diskTakes)
				return c.diskErr
			}
			_ = dog.Run(ctx)
			feed()
			if longest >= period != c.starves {
				t.Errorf("%s: went %v without feeding", name, longest)
			}
			time.Sleep(c.diskTakes)
			if name == "healthy" && probes > 0 {
				t.Errorf("a healthy server wrote to its disk %d times", probes)
			}
		})
	}
}

func TestStatusIsOneShortField(t *testing.T) {
	got := statusField("bad.yaml\nMAINPID=1\x00" + strings.Repeat("é", 3000))
	if !strings.HasPrefix(got, "STATUS=bad.yaml MAINPID=1 é") || len(got) > 512 || strings.ToValidUTF8(got, "") != got {
		t.Errorf("got %q", got)
	}
}
