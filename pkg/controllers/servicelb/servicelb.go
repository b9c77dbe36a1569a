// Package servicelb gives Services of type LoadBalancer the nodes' addresses.
// The proxies then answer on their ports.
package servicelb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/status"
)

// Balancer gives each port to one Service, on the nodes whose Prober has found it free. A cluster has one.
type Balancer struct {
	Client   typed.ServicesGetter
	Services listers.ServiceLister
	Nodes    listers.NodeLister
	Events   record.EventRecorder

	mu       sync.Mutex
	refusals []string
}

// balanced lists the Services that are lite's to serve.
func balanced(cache listers.ServiceLister) []*corev1.Service {
	services, _ := cache.List(labels.Everything()) // a cache's cannot fail
	return slices.DeleteFunc(services, func(s *corev1.Service) bool {
		return s.Spec.Type != corev1.ServiceTypeLoadBalancer || s.Spec.LoadBalancerClass != nil
	})
}

// Sync leaves the Services alone in a cluster without a node of lite's.
func (b *Balancer) Sync(ctx context.Context) (err error) {
	candidates := nodes.List(b.Nodes)
	if len(candidates) == 0 {
		return nil
	}
	// If none is ready, as at a boot, there is nothing to be gained by moving away.
	if slices.ContainsFunc(candidates, nodes.IsReady) {
		candidates = slices.DeleteFunc(candidates, func(n *corev1.Node) bool { return !nodes.IsReady(n) })
	}
	// Whoever has an address keeps its ports, whatever the clock said when each was made.
	services := balanced(b.Services)
	slices.SortFunc(services, func(a, b *corev1.Service) int {
		return cmp.Or(min(1, len(b.Status.LoadBalancer.Ingress))-min(1, len(a.Status.LoadBalancer.Ingress)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	taken := map[string]string{}
	var refusals []string
	for _, service := range services {
		name := "the Service " + service.Namespace + "/" + service.Name
		ingress, why := place(service, candidates, taken)
		if why != "" {
			b.Events.Event(service, corev1.EventTypeWarning, "PortInUse", why+": choose another port")
			refusals = append(refusals, fmt.Sprintf("%s has no address, as %s: choose another port", name, why))
		} else {
			for _, p := range service.Spec.Ports {
				taken[portName(p)] = name
			}
		}
		if !equality.Semantic.DeepEqual(service.Status.LoadBalancer.Ingress, ingress) {
			service = service.DeepCopy()
			service.Status.LoadBalancer.Ingress = ingress
			_, failure := b.Client.Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
			err = errors.Join(err, failure)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refusals = refusals
	return err
}

// place returns a Service's addresses, or why it can have none, or neither if the nodes have yet to say.
func place(service *corev1.Service, candidates []*corev1.Node, taken map[string]string) (ingress []corev1.LoadBalancerIngress, why string) {
	for _, p := range service.Spec.Ports {
		if holder := taken[portName(p)]; holder != "" {
			return nil, fmt.Sprintf("%s port %d belongs to %s", p.Protocol, p.Port, holder)
		}
	}
	for _, node := range candidates {
		ports, address := portsOf(node), nodes.AddressOf(node)
		free := address.IsValid()
		for _, p := range service.Spec.Ports {
			state := ports[portName(p)]
			free = free && state == portFree
			switch state {
			case portOfKubelet:
				why = fmt.Sprintf("%s port %d belongs to the kubelet", p.Protocol, p.Port)
			case portOfIngress:
				why = fmt.Sprintf("%s port %d belongs to lite's Ingress, which --disable=ingress turns off", p.Protocol, p.Port)
			case portOfHost:
				why = fmt.Sprintf("a program on %s listens on %s port %d", node.Name, p.Protocol, p.Port)
			}
		}
		if free {
			ingress = append(ingress, corev1.LoadBalancerIngress{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
		}
	}
	if ingress != nil {
		return ingress, ""
	}
	return nil, why
}

// Check warns of the Services that have to wait.
func (b *Balancer) Check(_ context.Context, r *status.Report) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.Warnings = append(r.Warnings, b.refusals...)
	return nil
}
