package kube

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestSchedulerSeesAFinishedPodAsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		pod := func(name string, phase corev1.PodPhase) *corev1.Pod {
			return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}, Status: corev1.PodStatus{Phase: phase}}
		}
		client := fake.NewSimpleClientset(pod("old", corev1.PodFailed), pod("job", corev1.PodRunning))
		shared := informers.NewSharedInformerFactory(client, 0)
		defer shared.Shutdown()
		defer cancel()
		view := unfinishedPods{borrow(shared.Core().V1().Pods().Informer())}
		var events []string
		if _, err := view.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(p any) { events = append(events, "add "+p.(*corev1.Pod).Name) },
			DeleteFunc: func(p any) { events = append(events, "delete "+p.(*corev1.Pod).Name) },
		}); err != nil {
			t.Fatal(err)
		}
		shared.StartWithContext(ctx)
		view.RunWithContext(ctx)
		synctest.Wait()
		if _, err := client.CoreV1().Pods("ns").UpdateStatus(ctx, pod("job", corev1.PodSucceeded), metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()

		if !slices.Equal(events, []string{"add job", "delete job"}) {
			t.Errorf("got the events %q", events)
		}
		lister := listers.NewPodLister(view.GetIndexer())
		all, _ := lister.List(labels.Everything())
		some, _ := lister.Pods("ns").List(labels.Everything())
		if _, err := lister.Pods("ns").Get("job"); !apierrors.IsNotFound(err) || len(all)+len(some) > 0 {
			t.Errorf("the lister gives %v, %v and %v", err, all, some)
		}
	})
}
