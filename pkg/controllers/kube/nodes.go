package kube

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// fromFirstNode holds a controller back until there is a node, or a pod that
// names one. Before that it has no work, but would look for some ten times a second.
func (m *Manager) fromFirstNode(run runFunc) runFunc {
	return func(ctx context.Context) {
		waiting, found := context.WithCancel(ctx)
		defer found()
		look := func(object any) {
			if pod, isPod := object.(*corev1.Pod); !isPod || pod.Spec.NodeName != "" {
				found()
			}
		}
		var watching sync.WaitGroup
		core := m.Informers().Core().V1()
		for _, informer := range []cache.SharedIndexInformer{core.Nodes().Informer(), core.Pods().Informer()} {
			watching.Go(func() {
				handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: look, UpdateFunc: func(_, object any) { look(object) }})
				if err != nil {
					found() // the informer has stopped, and so is lite about to
					return
				}
				<-waiting.Done()
				_ = informer.RemoveEventHandler(handler) // it fails only for another informer's
			})
		}
		watching.Wait()
		run(ctx)
	}
}
