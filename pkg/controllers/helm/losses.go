package helm

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/manifest/chart"
)

// repairAfter makes one job of a `kubectl delete` of many objects.
const repairAfter = time.Second

// watchLosses covers the kinds without which an application is down and no pod says so. The controllers cache them anyway.
func (c *Controller) watchLosses() error {
	apps, core, network := c.Informers.Apps().V1(), c.Informers.Core().V1(), c.Informers.Networking().V1()
	for _, informer := range []cache.SharedIndexInformer{
		apps.Deployments().Informer(), apps.StatefulSets().Informer(), apps.DaemonSets().Informer(),
		c.Informers.Batch().V1().CronJobs().Informer(),
		core.Services().Informer(), core.ConfigMaps().Informer(), core.Secrets().Informer(), core.ServiceAccounts().Informer(),
		network.Ingresses().Informer(), network.NetworkPolicies().Informer(),
	} {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: withObject(c.noteLoss)}); err != nil {
			return err
		}
	}
	return nil
}

// noteLoss cannot tell what Helm itself deletes in an upgrade. The job then finds nothing to put back.
func (c *Controller) noteLoss(o metav1.Object) {
	marks := o.GetAnnotations()
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, s := range c.states {
		if name.Name == marks[chart.AnnotationRelease] && s.Target == marks[chart.AnnotationTarget] {
			c.lost[name] = true
			c.queue.AddAfter(name, repairAfter)
		}
	}
}
