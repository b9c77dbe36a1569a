package kube

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/ondemand"
)

const (
	// rediscoverEvery is how often discovery is read while kinds are changing.
	rediscoverEvery = 400 * time.Millisecond
	// settling is how long that goes on, since discovery lags a CRD or an APIService.
	settling = 3 * time.Second
	// rediscoverIdle is upstream's period. An aggregated API can change its kinds unannounced.
	rediscoverIdle = 30 * time.Second
)

// kindChanges tells controllers when the set of kinds may have changed.
type kindChanges struct {
	crds cache.SharedIndexInformer

	mu   sync.Mutex
	last time.Time
	next chan struct{} // closed at the next change
}

func watchKinds(informers *ondemand.MetadataFactory) (*kindChanges, error) {
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	k := &kindChanges{next: make(chan struct{}), crds: informers.ForResource(crds).Informer()}
	for _, resource := range []schema.GroupVersionResource{
		crds,
		{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
	} {
		if _, err := informers.ForResource(resource).Informer().AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(_ any, initial bool) {
				if !initial {
					k.changed()
				}
			},
			UpdateFunc: func(_, _ any) { k.changed() },
			DeleteFunc: func(any) { k.changed() },
		}); err != nil {
			return nil, err
		}
	}
	return k, nil
}

// CRDs returns the informer of their metadata.
func (m *Manager) CRDs() cache.SharedIndexInformer { return m.kinds.crds }

func (k *kindChanges) changed() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.last = time.Now()
	close(k.next)
	k.next = make(chan struct{})
}

// A pacer holds back one loop that reads discovery until that is worth doing.
// Upstream's loops run on a timer; with a short timer and a pacer in front of
// their discovery call, they follow changes and are otherwise idle.
type pacer struct {
	changes *kindChanges
	passed  time.Time
}

func (k *kindChanges) newPacer() *pacer { return &pacer{changes: k} }

// wait passes at once the first time. It reports false if ctx ended.
func (p *pacer) wait(ctx context.Context) bool {
	p.changes.mu.Lock()
	last, next := p.changes.last, p.changes.next
	p.changes.mu.Unlock()
	if !p.passed.IsZero() && p.passed.After(last.Add(settling)) {
		select {
		case <-next:
		case <-time.After(rediscoverIdle):
		case <-ctx.Done():
		}
	}
	p.passed = time.Now()
	return ctx.Err() == nil
}
