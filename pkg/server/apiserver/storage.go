package apiserver

import (
	"context"
	"path"
	"sync"
	"time"

	etcdkubernetes "go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/registry/generic"
	serveroptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/lite/lite/pkg/server/direct"
)

// Datastore is the API server's view of the datastore.
type Datastore interface {
	etcd3.Compactor
	NewClient() *etcdkubernetes.Client
	// Connect serves the few upstream parts that make their own etcd client:
	// health checks, size metrics, the NodePort allocator and the endpoints' leases.
	Connect(*storagebackend.TransportConfig)
}

// customCacheWait bounds the wait for a custom resource's new watch cache.
const customCacheWait = 500 * time.Millisecond

// inProcess makes a getter's resources use the datastore's own clients, where
// upstream would dial a connection for every one. New storage waits up to
// cacheWait for its watch cache to fill.
func (s *Server) inProcess(getter generic.RESTOptionsGetter, store Datastore, cacheWait time.Duration) generic.RESTOptionsGetter {
	return restOptions{getter.(*serveroptions.StorageFactoryRestOptionsFactory), store, cacheWait, s.local, s.memory, s.convertsByWebhook}
}

type restOptions struct {
	upstream          *serveroptions.StorageFactoryRestOptionsFactory
	store             Datastore
	cacheWait         time.Duration
	local             *localStore // nil unless the store is this process's alone
	memory            *memoryGuard
	convertsByWebhook func(schema.GroupResource) bool
}

func (r restOptions) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := r.upstream.GetRESTOptions(resource, example)
	if err != nil {
		return options, err
	}
	sizes, err := serveroptions.ParseWatchCacheSizes(r.upstream.Options.WatchCacheSizes)
	size, sized := sizes[resource]
	// Without a cache, every list and watch of such a kind would call the webhook for each object, and fail while that is down.
	isCustom := r.cacheWait > 0
	wantsCache := r.upstream.Options.EnableWatchCache || r.local != nil && isCustom && r.convertsByWebhook(resource)
	options.Decorator = r.decorator(wantsCache && (!sized || size > 0))
	return options, err
}

func (r restOptions) decorator(cached bool) generic.StorageDecorator {
	return func(c *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		plain, closePlain, err := r.uncached(c, prefix, newObject, newList, cached)
		if err != nil || !cached {
			return plain, closePlain, err
		}
		watchCache, err := cacher.NewCacherFromConfig(cacher.Config{
			Storage: plain, Versioner: plain.Versioner(), Codec: c.Codec, Clock: alignedClock{},
			GroupResource: c.GroupResource, ResourcePrefix: prefix, EventsHistoryWindow: c.EventsHistoryWindow,
			KeyFunc: key, NewFunc: newObject, NewListFunc: newList,
			GetAttrsFunc: attrs, IndexerFuncs: triggers, Indexers: indexers,
		})
		if err != nil {
			closePlain()
			return nil, nil, err
		}
		filling, cancel := context.WithTimeout(context.Background(), r.cacheWait)
		defer cancel()
		_ = watchCache.Wait(filling) // it goes on filling
		delegator := cacher.NewCacheDelegator(watchCache, plain)
		return delegator, sync.OnceFunc(func() {
			delegator.Stop()
			watchCache.Stop()
			closePlain()
		}), nil
	}
}

// uncached returns one resource's storage, with no watch cache.
func (r restOptions) uncached(
	c *storagebackend.ConfigForResource, prefix string, newObject, newList func() runtime.Object, forCache bool,
) (storage.Interface, factory.DestroyFunc, error) {
	versioner := storage.APIObjectVersioner{}
	decoder, transformer := etcd3.NewDefaultDecoder(c.Codec, versioner), c.Transformer
	if transformer == nil {
		transformer = identity.NewEncryptCheckTransformer()
	}
	deleteCorrupt := utilfeature.DefaultFeatureGate.Enabled(features.AllowUnsafeMalformedObjectDeletion)
	if deleteCorrupt {
		decoder, transformer = etcd3.WithCorruptObjErrorHandlingDecoder(decoder), etcd3.WithCorruptObjErrorHandlingTransformer(transformer)
	}
	// A watch cache needs a watch stream of its own, and so a client. Without one, all kinds share theirs.
	var client *etcdkubernetes.Client
	closeClient := func() error { return nil }
	switch {
	case r.local == nil:
		client = r.store.NewClient()
		closeClient = client.Close
	case forCache:
		client = direct.NewClient(r.local.store)
		closeClient = client.Close
	default:
		client = r.local.client
	}
	closeStore := func() {}
	destroy := sync.OnceFunc(func() {
		closeStore()
		_ = closeClient()
	})
	build := func(decoder etcd3.Decoder) (storage.Interface, error) {
		store, err := etcd3.New(client, r.store, c.Codec, newObject, newList, c.Prefix, prefix, c.GroupResource,
			transformer, c.LeaseManagerConfig, decoder, versioner)
		if err != nil {
			destroy()
			return nil, err
		}
		closeStore = store.Close
		if deleteCorrupt {
			return etcd3.NewStoreWithUnsafeCorruptObjectDeletion(store, c.GroupResource), nil
		}
		return store, nil
	}
	if r.local == nil {
		store, err := build(decoder)
		return store, destroy, err
	}

	keys := r.local.register(c.GroupResource, path.Join(c.Prefix, prefix)+"/")
	store, err := direct.New(direct.Config{
		Store: r.local.store, Prefix: c.Prefix, ResourcePrefix: prefix, Codec: c.Codec, Transformer: transformer, NewObject: newObject,
		Full:  func() error { return r.memory.admitData(c.GroupResource) },
		Admit: r.memory.admitList, DropPayload: payloadDropper(newObject()),
		BeforeCreate: func(ctx context.Context) func() { return r.local.kinds.BeforeCreate(ctx, keys) },
	}, decoder, build)
	return store, func() {
		store.Close()
		destroy()
	}, err
}

// payloadDropper is nil for a kind that has no payload to speak of. A table counts the keys, so those stay.
func payloadDropper(example runtime.Object) func(runtime.Object) {
	switch example.(type) {
	case *core.Secret:
		return func(object runtime.Object) { clearValues(object.(*core.Secret).Data) }
	case *core.ConfigMap:
		return func(object runtime.Object) {
			clearValues(object.(*core.ConfigMap).Data)
			clearValues(object.(*core.ConfigMap).BinaryData)
		}
	}
	return nil
}

func clearValues[Value any](data map[string]Value) {
	for key := range data {
		var none Value
		data[key] = none
	}
}
