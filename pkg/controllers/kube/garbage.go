package kube

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
)

const (
	// Each deletion takes two requests, so upstream doubles the collector's rate.
	garbageQPSFactor = 2
	// garbageSyncTimeout is upstream's wait for all kinds before it collects anyway.
	garbageSyncTimeout = 30 * time.Second
)

func (m *Manager) buildGraph(ctx context.Context, collector *app.ControllerDescriptor) {
	c := &m.context
	settings := c.ComponentConfig.GarbageCollectorController
	if !settings.EnableGarbageCollector || !c.IsControllerEnabled(collector) {
		return
	}
	ignored := map[schema.GroupResource]struct{}{}
	for _, resource := range settings.GCIgnoredResources {
		ignored[schema.GroupResource(resource)] = struct{}{}
	}
	c.GraphBuilder = garbagecollector.NewDependencyGraphBuilder(ctx, m.metadata, c.RESTMapper, ignored,
		c.ObjectOrMetadataInformerFactory, c.InformersStarted)
}

// newGarbageCollector builds upstream's collector, paced by changes of kinds
// where upstream looks every 30 seconds.
func (m *Manager) newGarbageCollector(ctx context.Context) (runFunc, error) {
	c := m.context
	if c.GraphBuilder == nil {
		return nil, nil
	}
	clientConfig := c.ClientBuilder.ConfigOrDie("generic-garbage-collector")
	client, err := kubernetes.NewForConfig(clientConfig)
	if err != nil {
		return nil, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(clientConfig)
	if err != nil {
		return nil, err
	}
	clientConfig.QPS *= garbageQPSFactor
	metadataClient, err := metadata.NewForConfig(clientConfig)
	if err != nil {
		return nil, err
	}
	collector, err := garbagecollector.NewComposedGarbageCollector(ctx, client, metadataClient, c.RESTMapper, c.GraphBuilder)
	if err != nil {
		return nil, err
	}
	m.warm = append(m.warm, func() bool { return collector.IsSynced(klog.Logger{}) })
	return func(ctx context.Context) {
		var running sync.WaitGroup
		running.Go(func() { collector.Sync(ctx, pacedDiscovery{kinds, m.kinds.newPacer()}, rediscoverEvery) })
		collector.Run(ctx, int(c.ComponentConfig.GarbageCollectorController.ConcurrentGCSyncs), garbageSyncTimeout)
		running.Wait()
	}, nil
}

type pacedDiscovery struct {
	*discovery.DiscoveryClient
	pacer *pacer
}

func (d pacedDiscovery) ServerPreferredResourcesWithContext(ctx context.Context) ([]*metav1.APIResourceList, error) {
	if !d.pacer.wait(ctx) {
		return nil, ctx.Err()
	}
	return d.DiscoveryClient.ServerPreferredResourcesWithContext(ctx)
}
