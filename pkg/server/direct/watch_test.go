package direct

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

func TestAStalledWatchEndsOnlyOnAFullServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var isFull atomic.Bool
		ctx, stop := context.WithCancel(t.Context())
		w := &watcher{result: make(chan watch.Event, queued), stop: stop, storage: &Storage{config: Config{Full: func() error {
			if isFull.Load() {
				return errors.New("full")
			}
			return nil
		}}}}
		go func() {
			for w.deliver(ctx, watch.Event{}, true) == nil {
			}
		}()
		time.Sleep(time.Hour)
		if ctx.Err() != nil || len(w.result) != 1 {
			t.Fatalf("with room, the watch has %d large events and the error %v", len(w.result), ctx.Err())
		}
		<-w.result
		time.Sleep(time.Second)
		isFull.Store(true)
		for range 3 {
			time.Sleep(stalled / 2)
			<-w.result
		}
		if ctx.Err() != nil {
			t.Fatal("it has ended though its client reads")
		}
		time.Sleep(2 * stalled)
		if ctx.Err() == nil {
			t.Error("it goes on")
			stop()
		}
	})
}
