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
	// recount is called when such a kind has been listed after all, of which the controller would hear nothing.
	recount func()
}

func (f impatientMonitors) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	informer, err := f.InformerFactory.ForResource(resource)
	if err != nil {
		return nil, err
	}
	return impatientGenericInformer{informer, f.recount}, nil
}

type impatientGenericInformer struct {
	informers.GenericInformer
	recount func()
}

func (i impatientGenericInformer) Informer() cache.SharedIndexInformer {
	return impatientInformer{i.GenericInformer.Informer(), i.recount}
}

type impatientInformer struct {
	cache.SharedIndexInformer
	recount func()
}

func (i impatientInformer) GetController() cache.Controller {
	return impatientMonitor{i.SharedIndexInformer.GetController(), time.Now().Add(monitorSyncTimeout), i.recount}
}

type impatientMonitor struct {
	cache.Controller
	deadline time.Time
	recount  func()
}

// Run takes the place of a shared informer's, which does nothing.
func (m impatientMonitor) Run(stop <-chan struct{}) {
	select {
	case <-stop:
	case <-m.HasSyncedChecker().Done():
		if time.Now().After(m.deadline) {
			m.recount()
		}
	}
}

func (m impatientMonitor) HasSynced() bool {
	return m.Controller.HasSynced() || time.Now().After(m.deadline)
}
