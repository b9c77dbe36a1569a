package evicted

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestThePodsThatExplainTheLastEvictionStay(t *testing.T) {
	pod := func(owner types.UID, name string, created int64, status corev1.PodStatus) *corev1.Pod {
		controller := metav1.NewControllerRef(&metav1.ObjectMeta{UID: owner}, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
		return &corev1.Pod{Status: status, ObjectMeta: metav1.ObjectMeta{
			Name: name, CreationTimestamp: metav1.Unix(created, 0), OwnerReferences: []metav1.OwnerReference{*controller},
		}}
	}
	evictedAt := func(second int64) corev1.PodStatus {
		return corev1.PodStatus{Phase: corev1.PodFailed, Conditions: []corev1.PodCondition{{LastTransitionTime: metav1.Unix(second, 0)}}}
	}
	rejected := corev1.PodStatus{Phase: corev1.PodFailed, Message: "Pod was rejected: The node had condition: [DiskPressure]. "}
	var deleted []string
	for _, pod := range surplus([]*corev1.Pod{
		pod("web", "long-lived", 1, evictedAt(20)),
		pod("web", "earlier incident", 5, evictedAt(10)),
		pod("web", "first replacement", 21, rejected),
		pod("web", "second replacement", 22, rejected),
		pod("web", "running", 0, corev1.PodStatus{Phase: corev1.PodRunning}),
		pod("db", "another's", 2, evictedAt(3)),
	}) {
		deleted = append(deleted, pod.Name)
	}
	if want := []string{"first replacement", "earlier incident"}; !slices.Equal(deleted, want) {
		t.Errorf("it deletes %q, want %q", deleted, want)
	}
}
