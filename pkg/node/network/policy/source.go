//go:build linux

package policy

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	typed "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/nodes"
)

const (
	// settle gathers a burst of changes into one.
	settle = 50 * time.Millisecond
	// podPatience bounds the wait for a pod that may never appear, such as a static one whose mirror was refused.
	podPatience = 2 * time.Second
)

// Query asks for a node's Filter.
type Query struct {
	// Known, if set, holds the answer back until it has another version.
	Known string
	// Namespace and Pod, a UID, name a pod that is about to start. The answer then has every policy stored for it so far.
	Namespace, Pod string
}

// Answer is a node's Filter. Two with the same Version are equal.
type Answer struct {
	Version string         `json:"version"`
	Filter  network.Filter `json:"filter"`
}

// Source answers from a server's caches.
type Source struct {
	settings Settings
	caches   informers.SharedInformerFactory
	client   typed.NetworkPoliciesGetter
	synced   []cache.InformerSynced
	// followRest is called at the first policy. Until then, no other kind matters.
	followRest func()

	mu      sync.Mutex
	current *cluster      // nil after a change
	changed chan struct{} // closed at the next one
}

// NewSource asks for its informers, which must be started afterwards.
func NewSource(settings Settings, caches informers.SharedInformerFactory, client typed.NetworkPoliciesGetter) (*Source, error) {
	s := &Source{settings: settings, caches: caches, client: client, changed: make(chan struct{})}
	core, policies := caches.Core().V1(), caches.Networking().V1().NetworkPolicies().Informer()
	pods, namespaces, members := core.Pods().Informer(), core.Namespaces().Informer(), core.Nodes().Informer()
	s.synced = []cache.InformerSynced{policies.HasSynced, pods.HasSynced, namespaces.HasSynced, members.HasSynced}
	s.followRest = sync.OnceFunc(func() {
		// Only an informer that has stopped refuses.
		_ = follow(pods, s.change, func(a, b *corev1.Pod) bool {
			return a.UID == b.UID && isMember(a) == isMember(b) && a.Status.PodIP == b.Status.PodIP && maps.Equal(a.Labels, b.Labels)
		})
		_ = follow(namespaces, s.change, func(a, b *corev1.Namespace) bool { return maps.Equal(a.Labels, b.Labels) })
		_ = follow(members, s.change, func(a, b *corev1.Node) bool {
			return a.Spec.PodCIDR == b.Spec.PodCIDR && ingress.RunsOn(a) == ingress.RunsOn(b)
		})
	})
	return s, follow(policies, s.change, func(a, b *networkingv1.NetworkPolicy) bool { return a.ResourceVersion == b.ResourceVersion })
}

func follow[Object any](informer cache.SharedIndexInformer, changed func(), same func(a, b Object) bool) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, DeleteFunc: func(any) { changed() },
		UpdateFunc: func(before, now any) {
			if !same(before.(Object), now.(Object)) {
				changed()
			}
		},
	})
	return err
}

func (s *Source) change() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.current, s.changed = nil, make(chan struct{})
}

// Get answers for a node.
func (s *Source) Get(ctx context.Context, node string, q Query) (Answer, error) {
	// An empty cache would look like a cluster with no policies.
	for slices.ContainsFunc(s.synced, func(synced cache.InformerSynced) bool { return !synced() }) {
		if !channel.Sleep(ctx, settle) {
			return Answer{}, ctx.Err()
		}
	}
	if q.Pod != "" {
		return s.getFor(ctx, node, q)
	}
	for {
		c, changed := s.cluster(false)
		answer, err := answerOf(c.resolve(node))
		if err != nil || answer.Version != q.Known {
			return answer, err
		}
		if channel.Await(ctx, changed) != nil || !channel.Sleep(ctx, settle) {
			return answer, ctx.Err()
		}
	}
}

// getFor waits until the caches have caught up with the store, as the kubelet may have heard of its pod first.
func (s *Source) getFor(ctx context.Context, node string, q Query) (Answer, error) {
	for id, began := network.PodID(q.Namespace, q.Pod), time.Now(); ; {
		stored, err := s.client.NetworkPolicies(q.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return Answer{}, err
		}
		c, _ := s.cluster(true)
		hasPolicies := !slices.ContainsFunc(stored.Items, func(want networkingv1.NetworkPolicy) bool {
			return !slices.ContainsFunc(c.policies[q.Namespace], func(p policy) bool { return p.ResourceVersion == want.ResourceVersion })
		})
		hasPod := len(c.policies) == 0 || slices.ContainsFunc(c.members[q.Namespace], func(m *member) bool { return m.id == id })
		if hasPolicies && (hasPod || time.Since(began) > podPatience) {
			return answerOf(c.resolve(node))
		}
		if !channel.Sleep(ctx, settle) {
			return Answer{}, ctx.Err()
		}
	}
}

// cluster reads the caches again after a change, or if told to: a handler hears of one a little later than its cache.
func (s *Source) cluster(afresh bool) (*cluster, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && !afresh {
		return s.current, s.changed
	}
	var o objects
	core := s.caches.Core().V1()
	// A cache's list cannot fail.
	o.policies, _ = s.caches.Networking().V1().NetworkPolicies().Lister().List(labels.Everything())
	s.current = &cluster{}
	if len(o.policies) > 0 {
		s.followRest()
		o.pods, _ = core.Pods().Lister().List(labels.Everything())
		o.namespaces, _ = core.Namespaces().Lister().List(labels.Everything())
		o.nodes = nodes.List(core.Nodes().Lister())
		s.current = newCluster(o, s.settings)
	}
	return s.current, s.changed
}

func answerOf(f network.Filter) (Answer, error) {
	hash := sha256.New()
	err := json.NewEncoder(hash).Encode(f)
	return Answer{Version: fmt.Sprintf("%x", hash.Sum(nil)), Filter: f}, err
}
