package kube

import (
	"context"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/controller/resourcequota"
	quotainstall "k8s.io/kubernetes/pkg/quota/v1/install"
)

// newQuotaController has upstream's controller paced by changes of kinds, where upstream looks every 30 seconds.
// It is built only when it runs, as from then on it queues every deleted object of every kind.
func (m *Manager) newQuotaController(context.Context) (runFunc, error) {
	c := m.context
	client, err := c.NewClient("resourcequota-controller")
	if err != nil {
		return nil, err
	}
	kinds, err := c.ClientBuilder.DiscoveryClient("resourcequota-controller")
	if err != nil {
		return nil, err
	}
	evaluators, err := quotainstall.NewQuotaConfigurationForControllers(generic.ListerFuncForResourceFunc(c.InformerFactory.ForResource),
		c.InformerFactory)
	if err != nil {
		return nil, err
	}
	quotas := c.InformerFactory.Core().V1().ResourceQuotas()
	recounter := &quotaRecounter{SharedIndexInformer: quotas.Informer()}
	settings := c.ComponentConfig.ResourceQuotaController
	options := &resourcequota.ControllerOptions{
		QuotaClient:               client.CoreV1(),
		ResourceQuotaInformer:     quotaInformer{quotas, recounter},
		Registry:                  generic.NewRegistry(evaluators.Evaluators()),
		IgnoredResourcesFunc:      evaluators.IgnoredResources,
		UpdateFilter:              quotainstall.DefaultUpdateFilter(),
		DiscoveryFunc:             noKindsYet,
		InformerFactory:           impatientMonitors{c.ObjectOrMetadataInformerFactory, recounter.recount},
		InformersStarted:          c.InformersStarted,
		ResyncPeriod:              controller.StaticResyncPeriodFunc(settings.ResourceQuotaSyncPeriod.Duration),
		ReplenishmentResyncPeriod: c.ResyncPeriod,
	}
	return func(ctx context.Context) {
		quota, err := resourcequota.NewController(ctx, options)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot count quota")
			return
		}
		pace := m.kinds.newPacer()
		var previous, current map[schema.GroupVersionResource]struct{}
		// Upstream calls this again only after it has begun to count the last answer's kinds.
		discover := func() ([]*metav1.APIResourceList, error) {
			if !maps.Equal(previous, current) {
				recounter.recount()
			}
			if !pace.wait(ctx) {
				return nil, ctx.Err()
			}
			lists, err := kinds.ServerPreferredNamespacedResources()
			previous = current
			// A bad list gives upstream the same error, and it reports it.
			current, _ = resourcequota.GetQuotableResources(func() ([]*metav1.APIResourceList, error) { return lists, nil })
			return lists, err
		}
		var running sync.WaitGroup
		running.Go(func() { quota.Sync(ctx, discover, rediscoverEvery) })
		quota.Run(ctx, int(settings.ConcurrentResourceQuotaSyncs))
		running.Wait()
	}, nil
}

// noKindsYet leaves discovery to Sync, which tries again where the constructor would fail. Run counts nothing until Sync has found kinds.
func noKindsYet() ([]*metav1.APIResourceList, error) { return nil, nil }

// quotaRecounter shows the controller every quota again. A quota that is older
// than the kind it limits otherwise has no usage for up to five minutes, and
// admission refuses every object of that kind meanwhile.
type quotaRecounter struct {
	cache.SharedIndexInformer
	handler cache.ResourceEventHandler
}

func (r *quotaRecounter) AddEventHandlerWithResyncPeriod(
	handler cache.ResourceEventHandler, period time.Duration,
) (cache.ResourceEventHandlerRegistration, error) {
	r.handler = handler
	return r.SharedIndexInformer.AddEventHandlerWithResyncPeriod(handler, period)
}

func (r *quotaRecounter) recount() {
	for _, quota := range r.GetStore().List() {
		r.handler.OnAdd(quota, false)
	}
}

type quotaInformer struct {
	coreinformers.ResourceQuotaInformer
	recounter *quotaRecounter
}

func (i quotaInformer) Informer() cache.SharedIndexInformer { return i.recounter }
