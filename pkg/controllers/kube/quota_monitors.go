package kube

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/controller-manager/pkg/informerfactory"
)

// monitorSyncTimeout bounds the quota controller's wait for a kind.
const monitorSyncTimeout = 5 * time.Second

// impatientMonitors lets quota be counted while a kind cannot be listed, as when its conversion webhook is down. Upstream would wait
// for ever, and meanwhile enforce no new quota and credit no deletion. That kind's own count stays unknown, since the controller's
// listers ask the informer itself whether it has synced.
type impatientMonitors struct {
	informerfactory.InformerFactory
}

func (f impatientMonitors) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	informer, err := f.InformerFactory.ForResource(resource)
	if err != nil {
		return nil, err
	}
	return impatientGenericInformer{informer}, nil
}

type impatientGenericInformer struct{ informers.GenericInformer }

func (i impatientGenericInformer) Informer() cache.SharedIndexInformer {
	return impatientInformer{i.GenericInformer.Informer()}
}

type impatientInformer struct{ cache.SharedIndexInformer }

func (i impatientInformer) GetController() cache.Controller {
	return impatientMonitor{i.SharedIndexInformer.GetController(), time.Now().Add(monitorSyncTimeout)}
}

type impatientMonitor struct {
	cache.Controller
	deadline time.Time
}

func (m impatientMonitor) HasSynced() bool {
	return m.Controller.HasSynced() || time.Now().After(m.deadline)
}
