package direct

import (
	"context"
	"sync"
	"weak"

	kine "github.com/k3s-io/kine/pkg/server"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage/value"
)

func (s *Storage) decode(ctx context.Context, kv *kine.KeyValue) (runtime.Object, error) {
	data, _, err := s.config.Transformer.TransformFromStorage(ctx, kv.Value, value.DefaultContext(kv.Key))
	if err != nil {
		return nil, err
	}
	s.noteSize(len(data))
	return runtime.Decode(s.config.Codec, data)
}

// recent lets the watches with a selector, such as every kubelet's of its own pods, decode a change once between them.
// It holds no object past the next garbage collection.
type recent struct {
	mu      sync.Mutex
	objects [64]weak.Pointer[decoded] // by revision
}

type decoded struct {
	revision int64
	object   func() (runtime.Object, error)
}

// decodeShared returns an object that must not be changed.
func (s *Storage) decodeShared(ctx context.Context, kv *kine.KeyValue) (runtime.Object, error) {
	r := &s.decoded
	r.mu.Lock()
	slot := &r.objects[kv.ModRevision%int64(len(r.objects))]
	d := slot.Value()
	if d == nil || d.revision != kv.ModRevision {
		d = &decoded{revision: kv.ModRevision, object: sync.OnceValues(func() (runtime.Object, error) {
			return s.decode(context.WithoutCancel(ctx), kv)
		})}
		*slot = weak.Make(d)
	}
	r.mu.Unlock()
	if object, err := d.object(); err == nil {
		return object, nil
	}
	// The cause, such as a key service that was away, may have passed.
	return s.decode(ctx, kv)
}
