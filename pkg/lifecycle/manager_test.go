package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/status"
)

func TestGroupsStopInReverseAndInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, stuck := newManager(), make(chan struct{})
		defer close(stuck)
		var stopped []string
		for _, name := range []string{"first", "second"} {
			m.Go(name, func(ctx context.Context) error {
				<-ctx.Done()
				stopped = append(stopped, name)
				return ctx.Err()
			})
		}
		m.Go("stuck", func(context.Context) error { <-stuck; return nil })
		broken := errors.New("broken")
		m.Go("last", func(context.Context) error { return broken })

		began := time.Now()
		if err := m.Stop(<-m.Failed()); !errors.Is(err, broken) || err.Error() != "last: broken" {
			t.Errorf("got %v", err)
		}
		if !slices.Equal(stopped, []string{"second", "first"}) || time.Since(began) != DefaultGrace {
			t.Errorf("stopped %v in %s", stopped, time.Since(began))
		}
	})
}

func newManager() *Manager {
	return NewManager(context.Background(), slog.New(slog.DiscardHandler), DefaultGrace)
}

func report(m *Manager) (r status.Report) {
	m.Report(context.Background(), &r)
	return r
}

func TestAStartIsSeenPartByPart(t *testing.T) {
	m := newManager()
	m.Plan("store", "api", "manifests")
	m.Begin("store")
	m.AddCheck(func(context.Context, *status.Report) []string { return []string{"the disk is full"} })
	m.Begin("api")
	m.Waiting(errors.New("no answer"))
	want := []status.Part{
		{Name: "store", State: status.Ready}, {Name: "api", State: status.Starting}, {Name: "manifests", State: status.Starting},
	}
	if r := report(m); r.State != status.Starting || r.Problems[0] != "waiting for the part api: no answer" ||
		!reflect.DeepEqual(r.Parts, want) {
		t.Errorf("got %+v", r)
	}

	m.Begin("manifests")
	if r := report(m); r.Problems[0] != "waiting for the part manifests" || !m.Started("api") || m.Started("manifests") {
		t.Errorf("got %+v", r)
	}
	m.SetReady()
	r := report(m)
	if r.State != status.Degraded || r.Parts[0].State != status.Degraded || r.Parts[1].State != status.Ready || !m.Started("manifests") {
		t.Errorf("got %+v", r)
	}
}

func TestATableLeavesOutWhatIsDisabledOrOfNoUse(t *testing.T) {
	table := Table[int]{
		{Name: "always", Objects: "a.yaml"},
		{Name: "dns", Disable: "dns", Objects: "dns.yaml"},
		{Name: "proxy", Disable: "proxy", Objects: "proxy.yaml"},
		{Name: "never", When: func(config.Config) bool { return false }, Objects: "never.yaml"},
	}
	cfg := config.Config{Local: config.Local{Disabled: []config.Feature{"dns"}}}
	if got := table.Enabled(cfg).Objects(); !slices.Equal(got, []string{"a.yaml", "proxy.yaml"}) {
		t.Errorf("got %v", got)
	}
	if got := table.Words(); !slices.Equal(got, []config.Feature{"dns", "proxy"}) {
		t.Errorf("got %v", got)
	}
}

func TestAFeatureIsBuiltAtItsFirstUseAndTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, used := newManager(), make(chan struct{})
		attempts := make(chan context.Context, 9)
		var running atomic.Bool
		failed := false
		m.Begin("features")
		start, err := Table[int]{{
			Name: "ingress", FirstUse: func(int) <-chan struct{} { return used },
			New: func(ctx context.Context, _ int) (Service, error) {
				attempts <- ctx
				if !failed {
					failed = true
					return Service{}, errors.New("port 80 is in use")
				}
				return Service{Run: func(ctx context.Context) error {
					running.Store(true)
					<-ctx.Done()
					running.Store(false)
					return nil
				}}, nil
			},
		}}.Build(m, 0, m.Routes)
		if err := errors.Join(err, start(t.Context())); err != nil {
			t.Fatal(err)
		}
		m.SetReady()
		time.Sleep(time.Hour)
		if len(attempts) > 0 || report(m).State != status.Ready {
			t.Fatal("it was built before its use")
		}

		close(used)
		synctest.Wait()
		if r := report(m); !slices.Equal(r.Problems, []string{"ingress: port 80 is in use"}) || (<-attempts).Err() == nil {
			t.Fatalf("after a failure: %+v", r)
		}
		time.Sleep(time.Hour)
		if r := report(m); r.State != status.Ready || !running.Load() || len(attempts) != 1 || (<-attempts).Err() != nil {
			t.Fatalf("after the second attempt: %+v", r)
		}
		if err := m.Stop(nil); err != nil || running.Load() {
			t.Errorf("after the stop: %v, running: %v", err, running.Load())
		}
	})
}
