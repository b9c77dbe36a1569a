// Package simulated is a node on which nothing runs. It writes the statuses
// that a kubelet and a volume provisioner would, so that controllers,
// operators and charts can be tested without root or containers.
package simulated

import (
	"context"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/component-helpers/apimachinery/lease"
	"k8s.io/utils/clock"
)

const (
	// Name is the name of the Node and of its StorageClass.
	Name = "simulated"

	// The kubelet's defaults.
	leaseSeconds = 40
	leaseRenewal = 10 * time.Second

	// stopTime is how long a deleted pod stays. Clients of a real kubelet count on
	// seeing it terminate.
	stopTime = time.Second

	workers = 4
)

// Node is the simulated node.
type Node struct {
	addresses *addresses
	ready     chan struct{}

	client    kubernetes.Interface
	informers informers.SharedInformerFactory
	queue     workqueue.TypedRateLimitingInterface[task]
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

// New returns a node whose own and whose pods' addresses come from the ranges.
func New(ranges []netip.Prefix) *Node {
	return &Node{addresses: newAddresses(ranges), ready: make(chan struct{})}
}

// Ready is closed once pods can be scheduled and claims bound.
func (n *Node) Ready() <-chan struct{} { return n.ready }

// Run simulates until ctx ends.
func (n *Node) Run(ctx context.Context, config *rest.Config, factory informers.SharedInformerFactory) (err error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	if n.client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	n.informers = factory
	n.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[task](5*time.Millisecond, 10*time.Second))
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
	if err := n.recallAddresses(); err != nil {
		return err
	}
	// A webhook may refuse either, and the API must stay up for it to be removed.
	if err := n.ensureStorageClass(ctx); err != nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Cannot create the simulated StorageClass")
	}
	if self := (task{nodeKind, cache.ObjectName{Name: Name}}); n.sync(ctx, self) != nil {
		n.queue.Add(self)
	}

	var running sync.WaitGroup
	running.Go(func() {
		lease.NewController(clock.RealClock{}, n.client, Name, leaseSeconds, nil, leaseRenewal, Name, corev1.NamespaceNodeLease, nil).Run(ctx)
	})
	for range workers {
		running.Go(func() {
			for n.processNext(ctx) {
			}
		})
	}
	close(n.ready)
	<-ctx.Done()
	n.queue.ShutDown()
	running.Wait()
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
	switch {
	case t.kind == podKind || t.kind == stoppedPodKind:
		return n.syncPod(ctx, t.ObjectName, t.kind == stoppedPodKind)
	case t.kind == claimKind:
		return n.syncClaim(ctx, t.ObjectName)
	case t.kind == volumeKind:
		return n.syncVolume(ctx, t.Name)
	case t.Name == Name:
		return n.syncNode(ctx)
	}
	return nil
}
