package storagesuite

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/api/apitesting"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/apis/example"
	examplev1 "k8s.io/apiserver/pkg/apis/example/v1"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	storagetesting "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/lite/lite/pkg/server/direct"
)

var pods = schema.GroupResource{Resource: "pods"}

// podStorage is the API server's storage for an example resource, on a store,
// with the hooks that upstream's tests ask for.
type podStorage struct {
	storage.Interface
	store    Store
	leases   *leases
	client   *kubernetes.Client
	kv       *storagetesting.KVRecorder
	lists    *storagetesting.KubernetesRecorder
	codec    *failingCodec
	prefixer *storagetesting.PrefixTransformer
	current  atomic.Pointer[value.Transformer]
}

func newPod() runtime.Object     { return &example.Pod{} }
func newPodList() runtime.Object { return &example.PodList{} }

func newPodStorage(t *testing.T, store Store) *podStorage {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.SchemeGroupVersion)
	must(t, errors.Join(example.AddToScheme(scheme), examplev1.AddToScheme(scheme)))

	p := &podStorage{
		store:    store,
		client:   store.NewClient(),
		codec:    &failingCodec{Codec: apitesting.TestCodec(serializer.NewCodecFactory(scheme), examplev1.SchemeGroupVersion)},
		prefixer: storagetesting.NewPrefixTransformer([]byte("test!"), false),
	}
	p.use(p.prefixer)
	p.leases = &leases{Lease: p.client.Lease, extra: 3600}
	p.client.Lease = p.leases
	p.lists = storagetesting.NewKubernetesRecorder(p.client.Kubernetes)
	p.kv = storagetesting.NewKVRecorder(p.client.KV, p.lists)
	p.client.KV, p.client.Kubernetes = p.kv, p.lists

	versioner := storage.APIObjectVersioner{}
	reuse := etcd3.NewDefaultLeaseManagerConfig()
	reuse.ReuseDurationSeconds = 1
	build := func(decoder etcd3.Decoder) (storage.Interface, error) {
		s, err := etcd3.New(p.client, store, p.codec, newPod, newPodList, "", "/pods/", pods, p, reuse, decoder, versioner)
		must(t, err)
		t.Cleanup(func() { s.Close(); _ = p.client.Close() })
		return s, nil
	}
	var err error
	if local, ok := store.(Direct); ok {
		c := direct.Config{Store: local.Server, ResourcePrefix: "/pods/", Codec: p.codec, Transformer: p, NewObject: newPod}
		p.Interface, err = direct.New(c, etcd3.NewDefaultDecoder(p.codec, versioner), build)
	} else {
		p.Interface, err = build(etcd3.NewDefaultDecoder(p.codec, versioner))
	}
	must(t, err)
	return p
}

// cached puts the watch cache in front of the storage.
func (p *podStorage) cached(t *testing.T) storage.Interface {
	c, err := cacher.NewCacherFromConfig(cacher.Config{
		Storage: p.Interface, Versioner: storage.APIObjectVersioner{}, GroupResource: pods,
		EventsHistoryWindow: cacher.DefaultEventFreshDuration, ResourcePrefix: "/pods/",
		KeyFunc:      func(o runtime.Object) (string, error) { return storage.NamespaceKeyFunc("/pods/", o) },
		GetAttrsFunc: storage.DefaultNamespaceScopedAttr,
		NewFunc:      newPod, NewListFunc: newPodList, Codec: p.codec,
	})
	must(t, err)
	delegator := cacher.NewCacheDelegator(c, p.Interface)
	t.Cleanup(func() { delegator.Stop(); c.Stop() })
	must(t, c.Wait(t.Context()))
	return delegator
}

func (p *podStorage) use(next value.Transformer) (restore func()) {
	previous := p.current.Swap(&next)
	return func() { p.current.Store(previous) }
}

func (p *podStorage) TransformFromStorage(ctx context.Context, data []byte, c value.Context) ([]byte, bool, error) {
	return (*p.current.Load()).TransformFromStorage(ctx, data, c)
}

func (p *podStorage) TransformToStorage(ctx context.Context, data []byte, c value.Context) ([]byte, error) {
	return (*p.current.Load()).TransformToStorage(ctx, data, c)
}

func (p *podStorage) UpdatePrefixTransformer(modify storagetesting.PrefixTransformerModifier) func() {
	clone := *p.prefixer
	return p.use(modify(&clone))
}

func (p *podStorage) UpdateTransformer(modify storagetesting.TransformerModifier) func() {
	return p.use(modify(*p.current.Load()))
}

func (p *podStorage) failTransforms(fail bool) {
	p.use(p.prefixer)
	if fail {
		p.use(unreadable{p.prefixer})
	}
}

func (p *podStorage) increaseRV(ctx context.Context, t *testing.T) int64 {
	// The API server writes only in transactions, and PostgreSQL's store takes nothing else.
	response, err := p.client.OptimisticPut(ctx, "/unrelated/"+rand.Text(), []byte("value"), 0, kubernetes.PutOptions{})
	must(t, err)
	return response.Revision
}

func (p *podStorage) compact(ctx context.Context, t *testing.T, resourceVersion string) {
	revision, err := strconv.ParseInt(resourceVersion, 10, 64)
	must(t, err)
	// The API server's compactor writes a key first, and the tests count on it.
	p.increaseRV(ctx, t)
	_, err = p.client.Compact(ctx, revision)
	must(t, err)
}

func (p *podStorage) storedWithoutVersion(ctx context.Context, t *testing.T, key string) {
	response, err := p.client.KV.Get(ctx, key)
	must(t, err)
	if len(response.Kvs) != 1 {
		t.Fatalf("%s is not stored", key)
	}
	object, err := runtime.Decode(p.codec, response.Kvs[0].Value[len("test!"):])
	must(t, err)
	if version := object.(*example.Pod).ResourceVersion; version != "" {
		t.Errorf("%s is stored with resource version %s", key, version)
	}
}

// readsOnlyWhatItNeeds checks that a list decoded each object once, and asked
// for no more pages than doubling the page size takes.
func (p *podStorage) readsOnlyWhatItNeeds(t *testing.T, pageSize, objects uint64) {
	if got := p.prefixer.GetReadsAndReset(); got != objects {
		t.Errorf("decoded %d objects, want %d", got, objects)
	}
	want := uint64(1)
	for covered := uint64(1); pageSize > 0 && covered < objects; want++ {
		pageSize *= 2
		covered += pageSize
	}
	if got := p.kv.GetReadsAndReset() + p.kv.GetStreamReadsAndReset(); got != want {
		t.Errorf("made %d requests, want %d", got, want)
	}
}

func (p *podStorage) keys(ctx context.Context) (keys []string, err error) {
	response, err := p.client.KV.Get(ctx, "/pods/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	for _, kv := range response.Kvs {
		keys = append(keys, string(kv.Key))
	}
	return keys, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// leases last longer than asked for. Some tests give a key one second to live, and expect to be done by then.
type leases struct {
	clientv3.Lease
	extra int64 // seconds
}

func (l *leases) Grant(ctx context.Context, ttl int64) (*clientv3.LeaseGrantResponse, error) {
	return l.Lease.Grant(ctx, ttl+l.extra)
}

type unreadable struct{ value.Transformer }

func (unreadable) TransformFromStorage(context.Context, []byte, value.Context) ([]byte, bool, error) {
	return nil, false, errors.New("bits flipped")
}

// corruptObjectError returns an error of upstream's unexported type.
func corruptObjectError(ctx context.Context) error {
	_, _, err := etcd3.WithCorruptObjErrorHandlingTransformer(unreadable{}).TransformFromStorage(ctx, nil, nil)
	return err
}

type failingCodec struct {
	runtime.Codec
	failing atomic.Bool
}

func (c *failingCodec) Decode(
	data []byte, kind *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	if c.failing.Load() {
		return nil, nil, errors.New("undecodable")
	}
	return c.Codec.Decode(data, kind, into)
}
