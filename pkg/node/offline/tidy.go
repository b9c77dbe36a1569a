package offline

import (
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"path"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// FollowPods gives the addresses that the node's pods have on record, by UID, now and after each change.
// The recorded endpoints lead to a pod only if it gets the same one again.
func (s *store) FollowPods(tell func(map[string]netip.Addr) error) {
	s.disk.Lock()
	s.onPods = tell
	s.disk.Unlock()
	s.Flush()
}

// each visits the objects of a directory that can be read.
func each[T any](s *store, dir string, visit func(name string, object *T)) {
	for _, name := range s.names(dir) {
		if object := new(T); json.Unmarshal(s.object(query{ID: dir}, name), object) == nil {
			visit(name, object)
		}
	}
}

// tidy deletes the Secrets, ConfigMaps and tokens that nothing on this node uses any longer. It needs disk.
func (s *store) tidy() (err error) {
	var queries []query
	entries, _ := os.ReadDir(s.Dir) // there is none at first
	for _, entry := range entries {
		if q, complete := s.readQuery(entry.Name()); complete {
			queries = append(queries, q)
		}
	}
	used, addresses := s.uses(queries)
	for _, q := range queries {
		s.mu.Lock()
		watched := s.watches[q.ID] > 0 || s.pending[q.ID] != nil
		s.mu.Unlock()
		onDemand := q.Resource == "secrets" || q.Resource == "configmaps" && q.Kubelet
		if onDemand && !watched && !used[path.Join(q.Resource, q.Namespace, q.Name)] {
			err = errors.Join(err, os.RemoveAll(s.path(q.ID)))
		}
	}
	each(s, tokensDir, func(name string, issued *authenticationv1.TokenRequest) {
		s.mu.Lock()
		defer s.mu.Unlock()
		// A new pod's token comes before the pod is written.
		if len(s.pending) == 0 && !used[string(issued.Spec.BoundObjectRef.UID)] {
			delete(s.tokens, name)
			err = errors.Join(err, os.Remove(s.path(tokensDir, name)))
		}
	})
	if s.onPods != nil {
		err = errors.Join(err, s.onPods(addresses))
	}
	return err
}

// uses returns the pods' UIDs, and what is in use as RESOURCE/NAMESPACE/NAME.
func (s *store) uses(queries []query) (used map[string]bool, addresses map[string]netip.Addr) {
	used, addresses = map[string]bool{}, map[string]netip.Addr{}
	use := func(resource, namespace string) podutil.Visitor {
		return func(name string) bool {
			used[path.Join(resource, namespace, name)] = true
			return true
		}
	}
	for _, q := range queries {
		switch {
		case q.Resource == "pods" && q.Kubelet:
			each(s, q.ID, func(_ string, pod *corev1.Pod) {
				used[string(pod.UID)] = true
				podutil.VisitPodSecretNames(pod, use("secrets", pod.Namespace))
				podutil.VisitPodConfigmapNames(pod, use("configmaps", pod.Namespace))
				if address, err := netip.ParseAddr(pod.Status.PodIP); err == nil && !pod.Spec.HostNetwork && !podutil.IsPodTerminal(pod) {
					addresses[string(pod.UID)] = address
				}
			})
		case q.Resource == "ingresses":
			each(s, q.ID, func(_ string, ingress *networkingv1.Ingress) {
				for _, tls := range ingress.Spec.TLS {
					use("secrets", ingress.Namespace)(tls.SecretName)
				}
			})
		}
	}
	return used, addresses
}
