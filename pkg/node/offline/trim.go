package offline

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// files holds objects as they are stored, by the name of their file. One that is nil is to be deleted.
type files map[string][]byte

// put leaves out what changes often and is of no use after a boot, so that the card is seldom written. It changes the object.
func (f files) put(object runtime.Object, node string) {
	described := object.(metav1.Object)
	described.SetResourceVersion("")
	described.SetManagedFields(nil)
	switch o := object.(type) {
	case *corev1.Pod:
		// The phase keeps a pod that has ended from running again.
		o.Status = corev1.PodStatus{
			Phase: o.Status.Phase, PodIP: o.Status.PodIP, StartTime: o.Status.StartTime, QOSClass: o.Status.QOSClass,
		}
	case *corev1.Node:
		o.Status.Images, o.Status.VolumesInUse = nil, nil
		for i := range o.Status.Conditions {
			o.Status.Conditions[i].LastHeartbeatTime = metav1.Time{}
		}
	case *discoveryv1.EndpointSlice:
		favourOwn(o, node)
	}
	f[fileOf(described.GetNamespace(), described.GetName())], _ = json.Marshal(object) // an object of the API always encodes
}

// favourOwn counts the node's own pods as ready, as no controller will say so, and sends a Service's traffic only to them,
// as other nodes may be out of reach too.
func favourOwn(s *discoveryv1.EndpointSlice, node string) {
	s.Generation, s.Annotations = 0, nil
	isOwn := func(e discoveryv1.Endpoint) bool {
		return e.NodeName != nil && *e.NodeName == node && (e.Conditions.Terminating == nil || !*e.Conditions.Terminating)
	}
	if _, headless := s.Labels[corev1.IsHeadlessService]; !headless && slices.ContainsFunc(s.Endpoints, isOwn) {
		s.Endpoints = slices.DeleteFunc(s.Endpoints, func(e discoveryv1.Endpoint) bool { return !isOwn(e) })
	}
	for i, e := range s.Endpoints {
		if isOwn(e) {
			s.Endpoints[i].Conditions = discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true)}
		}
	}
	slices.SortFunc(s.Endpoints, func(a, b discoveryv1.Endpoint) int { return slices.Compare(a.Addresses, b.Addresses) })
}
