// Package simulated is a node on which nothing runs. It writes the statuses
// that a kubelet and a volume provisioner would, so that controllers,
// operators and charts can be tested without root or containers.
package simulated

import (
	"context"
	"net/netip"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"github.com/lite/lite/pkg/config"
)

const (
	// Name is the name of the StorageClass, and of the Node unless others are declared.
	Name = "simulated"

	// The kubelet's defaults.
	leaseSeconds = 40
	leaseRenewal = 10 * time.Second

	// stopTime is how long a deleted pod stays. Clients of a real kubelet count on
	// seeing it terminate.
	stopTime = time.Second

	workers = 4
)

// Node is the kubelet of every simulated Node.
type Node struct {
	declared  []config.SimulatedNode
	addresses *addresses
	ready     chan struct{}

	client    kubernetes.Interface
	informers informers.SharedInformerFactory
	queue     workqueue.TypedRateLimitingInterface[task]
	events    events
	running   sync.WaitGroup

	mu         sync.Mutex
	heartbeats map[string]context.CancelFunc // by node
}

// A task is one object to bring up to date.
type task struct {
	kind kind
	cache.ObjectName
}

type kind int

const (
	nodeKind kind = iota
	podKind
	stoppedPodKind
	claimKind
	volumeKind
)

// New simulates the declared nodes, or else one. Their own and their pods' addresses come from the ranges.
func New(ranges []netip.Prefix, declared []config.SimulatedNode) *Node {
	if len(declared) == 0 {
		declared = []config.SimulatedNode{{Name: Name}}
	}
	return &Node{
		declared: declared, addresses: newAddresses(ranges), ready: make(chan struct{}),
		events: events{current: map[cache.ObjectName]podWarnings{}}, heartbeats: map[string]context.CancelFunc{},
	}
}

// Ready is closed once pods can be scheduled and claims bound.
func (n *Node) Ready() <-chan struct{} { return n.ready }

// Run simulates until ctx ends.
func (n *Node) Run(ctx context.Context, config *rest.Config, factory informers.SharedInformerFactory) (err error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	n.client, err = kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	n.informers = factory
	n.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[task](5*time.Millisecond,
		10*time.Second))
	defer n.queue.ShutDown()

	core := factory.Core().V1()
	for kind, informer := range map[kind]cache.SharedIndexInformer{
		nodeKind: core.Nodes().Informer(), podKind: core.Pods().Informer(),
		claimKind: core.PersistentVolumeClaims().Informer(), volumeKind: core.PersistentVolumes().Informer(),
	} {
		if err := n.watch(kind, informer); err != nil {
			return err
		}
	}
	core.Namespaces().Informer()
	factory.Storage().V1().StorageClasses().Informer()
	factory.StartWithContext(ctx)
	factory.WaitForCacheSyncWithContext(ctx)
	n.recallAddresses()
	n.events.broadcaster = record.NewBroadcaster(record.WithContext(ctx))
	n.events.broadcaster.StartRecordingToSink(&typed.EventSinkImpl{Interface: n.client.CoreV1().Events("")})
	// A webhook may refuse either, and the API must stay up for it to be removed.
	if err := n.ensureStorageClass(ctx); err != nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Cannot create the simulated StorageClass")
	}
	for _, node := range n.declared {
		if t := (task{nodeKind, nodeKey(node.Name)}); n.sync(ctx, t) != nil {
			n.queue.Add(t)
		}
	}
	for range workers {
		n.running.Go(func() {
			for n.processNext(ctx) {
			}
		})
	}
	close(n.ready)
	<-ctx.Done()
	n.queue.ShutDown()
	n.running.Wait()
	return nil
}

func (n *Node) watch(kind kind, informer cache.SharedIndexInformer) error {
	enqueue := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			n.queue.Add(task{kind, name})
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }, DeleteFunc: enqueue,
	})
	return err
}

func (n *Node) processNext(ctx context.Context) bool {
	t, shutDown := n.queue.Get()
	if shutDown {
		return false
	}
	defer n.queue.Done(t)
	err := n.sync(ctx, t)
	if err == nil || apierrors.IsNotFound(err) {
		n.queue.Forget(t)
		return true
	}
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		utilruntime.HandleErrorWithContext(ctx, err, "The simulated node will try again", "object", t.ObjectName)
	}
	n.queue.AddRateLimited(t)
	return true
}

func (n *Node) sync(ctx context.Context, t task) error {
	switch t.kind {
	case podKind, stoppedPodKind:
		return n.syncPod(ctx, t.ObjectName, t.kind == stoppedPodKind)
	case claimKind:
		return n.syncClaim(ctx, t.ObjectName)
	case volumeKind:
		return n.syncVolume(ctx, t.Name)
	}
	return n.syncNode(ctx, t.Name)
}
