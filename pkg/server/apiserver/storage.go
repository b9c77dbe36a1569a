package apiserver

import (
	"context"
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
func inProcess(getter generic.RESTOptionsGetter, store Datastore, cacheWait time.Duration) generic.RESTOptionsGetter {
	return restOptions{getter.(*serveroptions.StorageFactoryRestOptionsFactory), store, cacheWait}
}

type restOptions struct {
	upstream  *serveroptions.StorageFactoryRestOptionsFactory
	store     Datastore
	cacheWait time.Duration
}

func (r restOptions) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := r.upstream.GetRESTOptions(resource, example)
	if err != nil {
		return options, err
	}
	sizes, err := serveroptions.ParseWatchCacheSizes(r.upstream.Options.WatchCacheSizes)
	size, sized := sizes[resource]
	options.Decorator = r.decorator(r.upstream.Options.EnableWatchCache && (!sized || size > 0))
	return options, err
}

func (r restOptions) decorator(cached bool) generic.StorageDecorator {
	return func(c *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		direct, closeDirect, err := r.direct(c, prefix, newObject, newList)
		if err != nil || !cached {
			return direct, closeDirect, err
		}
		watchCache, err := cacher.NewCacherFromConfig(cacher.Config{
			Storage: direct, Versioner: direct.Versioner(), Codec: c.Codec, Clock: alignedClock{},
			GroupResource: c.GroupResource, ResourcePrefix: prefix, EventsHistoryWindow: c.EventsHistoryWindow,
			KeyFunc: key, NewFunc: newObject, NewListFunc: newList,
			GetAttrsFunc: attrs, IndexerFuncs: triggers, Indexers: indexers,
		})
		if err != nil {
			closeDirect()
			return nil, nil, err
		}
		filling, cancel := context.WithTimeout(context.Background(), r.cacheWait)
		defer cancel()
		_ = watchCache.Wait(filling) // it goes on filling
		delegator := cacher.NewCacheDelegator(watchCache, direct)
		return delegator, sync.OnceFunc(func() {
			delegator.Stop()
			watchCache.Stop()
			closeDirect()
		}), nil
	}
}

// direct returns one resource's storage, with no watch cache.
func (r restOptions) direct(c *storagebackend.ConfigForResource, prefix string, newObject, newList func() runtime.Object) (storage.Interface, factory.DestroyFunc, error) {
	versioner := storage.APIObjectVersioner{}
	decoder, transformer := etcd3.NewDefaultDecoder(c.Codec, versioner), c.Transformer
	if transformer == nil {
		transformer = identity.NewEncryptCheckTransformer()
	}
	deleteCorrupt := utilfeature.DefaultFeatureGate.Enabled(features.AllowUnsafeMalformedObjectDeletion)
	if deleteCorrupt {
		decoder, transformer = etcd3.WithCorruptObjErrorHandlingDecoder(decoder), etcd3.WithCorruptObjErrorHandlingTransformer(transformer)
	}
	client := r.store.NewClient()
	store, err := etcd3.New(client, r.store, c.Codec, newObject, newList, c.Prefix, prefix, c.GroupResource, transformer, c.LeaseManagerConfig, decoder, versioner)
	if err != nil {
		_ = client.Close()
		return nil, nil, err
	}
	destroy := sync.OnceFunc(func() {
		store.Close()
		_ = client.Close()
	})
	if deleteCorrupt {
		return etcd3.NewStoreWithUnsafeCorruptObjectDeletion(store, c.GroupResource), destroy, nil
	}
	return store, destroy, nil
}
