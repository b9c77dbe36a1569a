//go:build linux

package agent

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/pkg/lifecycle"
	serving "github.com/lite/lite/pkg/node/ingress"
	"github.com/lite/lite/pkg/resync"
)

// firstIngress waits, on an agent, until that is told to serve them. Until then it does not even watch for one.
func firstIngress(env env) <-chan struct{} {
	if env.Member != nil {
		return lifecycle.FirstObject(env.Informers.Core().V1().Nodes().Informer(), func(node *corev1.Node) bool {
			return node.Name == env.Name && ingress.RunsOn(node)
		})
	}
	return lifecycle.FirstObject(env.Informers.Networking().V1().Ingresses().Informer(), func(*networkingv1.Ingress) bool { return true })
}

func newIngress(ctx context.Context, env env) (lifecycle.Service, error) {
	client, core := env.Clients.Admin("node"), env.Informers.Core().V1()
	if env.Member != nil {
		// An agent may list only its own pods.
		env.Informers.InformerFor(&corev1.Pod{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, cache.Indexers{}, func(o *metav1.ListOptions) {
				o.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", env.Name).String()
			})
		})
	}
	endpoints := env.Informers.Discovery().V1().EndpointSlices()
	server, err := serving.New(ctx, serving.Config{
		Node: env.Name, Cluster: ingress.In(env.Informers), Nodes: core.Nodes().Lister(), Slices: endpoints.Lister(),
		Pods: core.Pods().Lister(), Client: client, Addresses: env.Network.HostAddresses, Limited: len(env.cfg.Local.Interfaces) > 0,
		TakenFile: env.cfg.DataDir.TakenPorts(),
	})
	if err != nil {
		return lifecycle.Service{}, err
	}
	return resync.Loop{
		Sync: server.Sync, Caches: env.Informers, Log: env.Log,
		On: append(ingress.Informers(env.Informers), core.Nodes().Informer(), core.Pods().Informer(), endpoints.Informer()),
		Also: func(changed func()) {
			server.OnChange(changed)
			env.Network.OnChange(changed)
		},
	}.Service("note the Ingress's ports on the Node", server.Check), nil
}

// ingressPorts lists the ports that the Ingress has had on this node, and is about to open again if lite has just started.
func ingressPorts(env env) func(*corev1.Node) []int32 {
	if !env.cfg.Runs(config.FeatureIngress) {
		return func(*corev1.Node) []int32 { return nil }
	}
	if env.Member != nil {
		return ingress.PortsOf
	}
	// With no Ingress, nothing would start that takes the annotation back.
	stored := env.Informers.Networking().V1().Ingresses().Informer().GetStore()
	return func(node *corev1.Node) []int32 {
		if len(stored.ListKeys()) == 0 {
			return nil
		}
		return ingress.PortsOf(node)
	}
}
