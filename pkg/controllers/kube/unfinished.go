package kube

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// unfinishedPods is the scheduler's view of the shared pod informer. The
// scheduler counts every pod that it sees against its node, so here a pod that
// succeeds or fails is deleted, as it is for upstream's field selector.
type unfinishedPods struct{ *borrowed }

func finished(object any) bool {
	pod, ok := object.(*corev1.Pod)
	return ok && podutil.IsPodTerminal(pod)
}

func withoutFinished(h cache.ResourceEventHandler) cache.ResourceEventHandler {
	return cache.FilteringResourceEventHandler{Handler: h, FilterFunc: func(object any) bool { return !finished(object) }}
}

func (u unfinishedPods) AddEventHandler(h cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return u.borrowed.AddEventHandler(withoutFinished(h))
}

func (u unfinishedPods) AddEventHandlerWithResyncPeriod(
	h cache.ResourceEventHandler, period time.Duration,
) (cache.ResourceEventHandlerRegistration, error) {
	return u.borrowed.AddEventHandlerWithResyncPeriod(withoutFinished(h), period)
}

func (u unfinishedPods) AddEventHandlerWithOptions(
	h cache.ResourceEventHandler, options cache.HandlerOptions,
) (cache.ResourceEventHandlerRegistration, error) {
	return u.borrowed.AddEventHandlerWithOptions(withoutFinished(h), options)
}

func (u unfinishedPods) GetIndexer() cache.Indexer { return unfinishedIndex{u.borrowed.GetIndexer()} }

// unfinishedIndex filters the reads that listers make.
type unfinishedIndex struct{ cache.Indexer }

func (u unfinishedIndex) GetByKey(key string) (any, bool, error) {
	pod, exists, err := u.Indexer.GetByKey(key)
	if finished(pod) {
		return nil, false, err
	}
	return pod, exists, err
}

func (u unfinishedIndex) List() []any { return slices.DeleteFunc(u.Indexer.List(), finished) }

func (u unfinishedIndex) Index(name string, example any) ([]any, error) {
	pods, err := u.Indexer.Index(name, example)
	return slices.DeleteFunc(pods, finished), err
}

func (u unfinishedIndex) ByIndex(name, value string) ([]any, error) {
	pods, err := u.Indexer.ByIndex(name, value)
	return slices.DeleteFunc(pods, finished), err
}
