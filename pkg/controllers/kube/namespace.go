package kube

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/kubernetes/pkg/controller/namespace/deletion"

	"github.com/lite/lite/pkg/upstream"
)

// Emptying a namespace takes two requests for every kind, so upstream multiplies the rate.
const (
	namespaceQPSFactor   = 20
	namespaceBurstFactor = 100
)

// peersGrace is upstream's time for every API server to hear that a namespace is ending.
const peersGrace = 5 * time.Second

// namespaceController drives upstream's deleter without upstream's fixed waits: half
// the pods' grace period between tries and, on an only server, peersGrace before it starts.
type namespaceController struct {
	only    OnlyServer
	deleter deletion.NamespacedResourcesDeleterInterface
	queue   workqueue.TypedRateLimitingInterface[string]
}

func (m *Manager) newNamespaceController(ctx context.Context) (runFunc, error) {
	clientConfig := m.context.ClientBuilder.ConfigOrDie("namespace-controller")
	clientConfig.QPS *= namespaceQPSFactor
	clientConfig.Burst *= namespaceBurstFactor
	client, err := kubernetes.NewForConfig(clientConfig)
	if err != nil {
		return nil, err
	}
	// The answer to deleting a collection would otherwise hold every object in full.
	deleting := rest.CopyConfig(clientConfig)
	deleting.Wrap(func(next http.RoundTripper) http.RoundTripper { return metadataAnswers{next} })
	metadataClient, err := metadata.NewForConfig(deleting)
	if err != nil {
		return nil, err
	}
	built := false
	discover := func() ([]*metav1.APIResourceList, error) {
		kinds, err := client.Discovery().ServerPreferredNamespacedResources()
		// To ask for the objects of a custom kind that has none would build its handler.
		if built {
			kinds = discovery.FilteredBy(discovery.ResourcePredicateFunc(func(groupVersion string, r *metav1.APIResource) bool {
				version, _ := schema.ParseGroupVersion(groupVersion) // one that cannot be read is not known to be empty
				return !m.api.kinds().IsEmpty(version.WithResource(r.Name))
			}), kinds)
		}
		// Upstream's constructor ends the process if it gets none, and wants them only for a cache.
		if len(kinds) == 0 && !built {
			kinds = []*metav1.APIResourceList{{GroupVersion: "v1"}}
		}
		return kinds, err
	}
	c := &namespaceController{
		only: m.api.Only,
		deleter: deletion.NewNamespacedResourcesDeleter(ctx, client.CoreV1().Namespaces(), metadataClient,
			client.CoreV1(), discover, corev1.FinalizerKubernetes),
		queue: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](25*time.Millisecond, 30*time.Second),
			workqueue.TypedRateLimitingQueueConfig[string]{Name: "namespace"}),
	}
	built = true
	settings := m.context.ComponentConfig.NamespaceController
	_, err = m.Informers().Core().V1().Namespaces().Informer().AddEventHandlerWithResyncPeriod(cache.ResourceEventHandlerFuncs{
		AddFunc:    c.enqueue,
		UpdateFunc: func(_, namespace any) { c.enqueue(namespace) },
	}, settings.NamespaceSyncPeriod.Duration)
	return func(ctx context.Context) { c.run(ctx, int(settings.ConcurrentNamespaceSyncs)) }, err
}

func (c *namespaceController) enqueue(object any) {
	switch namespace := object.(*corev1.Namespace); {
	case namespace.DeletionTimestamp == nil:
	case c.only == nil:
		c.queue.AddAfter(namespace.Name, peersGrace)
	default:
		c.queue.Add(namespace.Name)
	}
}

func (c *namespaceController) run(ctx context.Context, workers int) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for c.processNext(ctx) {
			}
		})
	}
	<-ctx.Done()
	c.queue.ShutDown()
	running.Wait()
}

func (c *namespaceController) processNext(ctx context.Context) bool {
	name, shutDown := c.queue.Get()
	if shutDown {
		return false
	}
	defer c.queue.Done(name)
	var err error
	if c.only != nil {
		// Admission reads the cache that queued this namespace, so it refuses every
		// later create. Only those already under way can still land.
		err = c.only.AwaitWrites(ctx, name)
	}
	if err == nil {
		err = c.deleter.Delete(ctx, name)
	}
	if err == nil {
		c.queue.Forget(name)
		return true
	}
	if _, remaining := errors.AsType[*deletion.ResourcesRemainingError](err); !remaining {
		utilruntime.HandleErrorWithContext(ctx, err, "Deletion of namespace failed", "namespace", name)
	}
	c.queue.AddRateLimited(name)
	return true
}

// metadataAnswers asks for the answer to a deletion as metadata.
type metadataAnswers struct{ next http.RoundTripper }

func (m metadataAnswers) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodDelete {
		r = r.Clone(r.Context())
		r.Header.Set("Accept", upstream.AcceptMetadata+",application/json")
	}
	return m.next.RoundTrip(r)
}
