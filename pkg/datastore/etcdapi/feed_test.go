package etcdapi

import (
	"testing"

	"github.com/k3s-io/kine/pkg/server"
)

func TestASlowWatchHoldsBoundedMemory(t *testing.T) {
	f := newFeed(1)
	sub := f.subscribe(AllKeys, 0, make(chan struct{}, 1))
	value := make([]byte, QueueBytes/10)
	for revision := int64(2); revision < 40; revision++ {
		f.publish(revision, []*server.Event{{KV: &server.KeyValue{Key: "/a", Value: value, ModRevision: revision}}})
		if held := len(sub.queue) * len(value); held > QueueBytes {
			t.Fatalf("the watch holds %d bytes at revision %d", held, revision)
		}
	}
	if since, queue, current := f.take(sub); since == 1 || since+int64(len(queue)) != current {
		t.Errorf("the queue has %d events after revision %d, up to %d", len(queue), since, current)
	}
}
