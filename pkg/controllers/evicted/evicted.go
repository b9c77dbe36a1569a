// Package evicted deletes the pods that a ReplicaSet leaves behind when the kubelet evicts or rejects them.
//
// One full disk can leave dozens, as each replacement is rejected in turn. Upstream collects none until the cluster has 12,500, and each
// takes memory in every cache and a goroutine in the kubelet. A lower threshold would also take the pods of Jobs, with their logs.
// StatefulSets and DaemonSets delete their own.
package evicted

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// rejection starts the message of a pod that the kubelet has never run.
const rejection = "Pod was rejected"

// IsLeftBehind reports whether a pod of a ReplicaSet has ended.
func IsLeftBehind(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "ReplicaSet" && owner.APIVersion == appsv1.SchemeGroupVersion.String()
}

// Collector is the leader's.
type Collector struct {
	Client corev1client.PodsGetter
	Pods   corelisters.PodLister
}

// Sync deletes each ReplicaSet's ended pods but for two, which show what happened: the last that had run, and the last that was rejected.
func (c Collector) Sync(ctx context.Context) error {
	pods, err := c.Pods.List(labels.Everything())
	for _, pod := range surplus(pods) {
		failure := c.Client.Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		if !apierrors.IsNotFound(failure) && !apierrors.IsConflict(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func surplus(pods []*corev1.Pod) (old []*corev1.Pod) {
	ended := slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !IsLeftBehind(pod) })
	slices.SortFunc(ended, func(a, b *corev1.Pod) int { return cmp.Or(endOf(b).Compare(endOf(a)), cmp.Compare(b.Name, a.Name)) })
	type fate struct {
		owner    types.UID
		rejected bool
	}
	kept := map[fate]bool{}
	for _, pod := range ended {
		f := fate{metav1.GetControllerOfNoCopy(pod).UID, strings.HasPrefix(pod.Status.Message, rejection)}
		if kept[f] {
			old = append(old, pod)
		}
		kept[f] = true
	}
	return old
}

func endOf(pod *corev1.Pod) time.Time {
	last := pod.CreationTimestamp.Time
	for _, condition := range pod.Status.Conditions {
		if condition.LastTransitionTime.After(last) {
			last = condition.LastTransitionTime.Time
		}
	}
	return last
}
