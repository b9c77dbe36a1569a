// Package ondemand keeps the informers and controllers of a kind asleep until its first object is about to be written.
//
// It is for a server that sees every write to its store. That write waits until the informers are watching,
// so they miss nothing, and to their users a sleeping informer is an empty one that is up to date.
package ondemand

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/lite/lite/pkg/channel"
)

// wakeTimeout bounds the first write's wait. An informer that takes longer is merely behind, as any may be.
const wakeTimeout = 5 * time.Second

// Kinds knows which kinds have no objects, by the prefix of their keys. A nil *Kinds knows of none, so nothing sleeps.
type Kinds struct {
	// PrefixOf reports false for a resource whose objects are not in the store.
	PrefixOf func(schema.GroupVersionResource) (prefix string, stored bool)
	// HasKeys reads the store. If it cannot, it reports true.
	HasKeys func(prefix string) bool

	mu    sync.Mutex
	kinds map[string]*kind
}

type kind struct {
	// writers counts the creates that are under way.
	writers  int
	sleepers map[*wakeFunc]bool
	// waking holds what the sleepers have returned, until a writer has waited for it.
	waking []<-chan struct{}
}

// A wakeFunc must not block. The write waits until its channel, if any, is closed.
type wakeFunc func() (ready <-chan struct{})

// kind needs mu.
func (k *Kinds) kind(prefix string) *kind {
	if k.kinds == nil {
		k.kinds = map[string]*kind{}
	}
	if k.kinds[prefix] == nil {
		k.kinds[prefix] = &kind{}
	}
	return k.kinds[prefix]
}

// wakeAll needs Kinds.mu.
func (k *kind) wakeAll() {
	for wake := range k.sleepers {
		if ready := (*wake)(); ready != nil {
			k.waking = append(k.waking, ready)
		}
	}
	k.sleepers = nil
}

// BeforeCreate returns once everything that slept is awake. done must be called when the write has ended.
func (k *Kinds) BeforeCreate(ctx context.Context, prefix string) (done func()) {
	k.mu.Lock()
	kind := k.kind(prefix)
	kind.writers++
	kind.wakeAll()
	waking := kind.waking
	k.mu.Unlock()

	if len(waking) > 0 {
		waiting, cancel := context.WithTimeout(ctx, wakeTimeout)
		defer cancel()
		for _, ready := range waking {
			_ = channel.Await(waiting, ready)
		}
	}
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		kind.writers--
		if ctx.Err() == nil {
			kind.waking = slices.DeleteFunc(slices.Clone(kind.waking), func(c <-chan struct{}) bool { return slices.Contains(waking, c) })
		}
	}
}

// Wake wakes whatever sleeps under a prefix, as when an aggregated API takes a group over.
func (k *Kinds) Wake(prefix string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for own, kind := range k.kinds {
		if strings.HasPrefix(own, prefix) {
			kind.wakeAll()
		}
	}
}

// whenUsed calls wake once: now, if the resource may have objects, and otherwise before its first is written.
// It reports whether the resource was empty. forget withdraws wake.
func (k *Kinds) whenUsed(resource schema.GroupVersionResource, wake wakeFunc) (wasEmpty bool, forget func()) {
	prefix, stored := k.prefixOf(resource)
	if !stored {
		wake()
		return false, func() {}
	}
	k.mu.Lock()
	kind := k.kind(prefix)
	if kind.sleepers == nil {
		kind.sleepers = map[*wakeFunc]bool{}
	}
	kind.sleepers[&wake] = true
	writing := kind.writers > 0
	k.mu.Unlock()

	// A write that ended before this point is in the store, and one that begins after it finds the sleeper.
	wasEmpty = !writing && !k.HasKeys(prefix)
	if !wasEmpty {
		k.Wake(prefix)
	}
	return wasEmpty, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(kind.sleepers, &wake)
	}
}

func (k *Kinds) prefixOf(resource schema.GroupVersionResource) (prefix string, stored bool) {
	if k == nil {
		return "", false
	}
	return k.PrefixOf(resource)
}

// IsEmpty reports whether a resource is known to have no objects.
func (k *Kinds) IsEmpty(resource schema.GroupVersionResource) bool {
	prefix, stored := k.prefixOf(resource)
	return stored && !k.HasKeys(prefix)
}

// AwaitAny returns once one of the resources has an object, or is about to, or ctx ends.
func (k *Kinds) AwaitAny(ctx context.Context, resources ...schema.GroupVersionResource) {
	ctx, used := context.WithCancel(ctx)
	defer used()
	for _, resource := range resources {
		_, forget := k.whenUsed(resource, func() <-chan struct{} {
			used()
			return nil
		})
		defer forget()
	}
	<-ctx.Done()
}
