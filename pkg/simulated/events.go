package simulated

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
)

// events records a pod's warning when it arises, and not again at each look.
type events struct {
	broadcaster record.EventBroadcaster

	mu      sync.Mutex
	current map[cache.ObjectName]podWarnings
}

type podWarnings struct {
	uid      types.UID
	warnings []warning
}

func (e *events) report(pod *corev1.Pod, warnings []warning) {
	name := cache.MetaObjectToName(pod)
	if len(warnings) == 0 {
		e.forget(name)
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	recorder := e.broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName})
	for _, w := range warnings {
		if last := e.current[name]; last.uid != pod.UID || !slices.Contains(last.warnings, w) {
			recorder.Event(pod, corev1.EventTypeWarning, w.reason, w.message)
		}
	}
	e.current[name] = podWarnings{pod.UID, warnings}
}

func (e *events) forget(pod cache.ObjectName) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.current, pod)
}
