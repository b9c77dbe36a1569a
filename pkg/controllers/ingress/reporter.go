// Package ingress has the servers' part of the Ingress: addresses, events, and agents' access to keys.
package ingress

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	apply "k8s.io/client-go/applyconfigurations/networking/v1"
	typed "k8s.io/client-go/kubernetes/typed/networking/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/status"
)

const fieldManager = "lite-ingress"

// Reporter tells each Ingress where it is served, and what lite cannot do for it. A cluster has one.
type Reporter struct {
	Cluster ingress.Cluster
	Nodes   corelisters.NodeLister
	Client  typed.NetworkingV1Interface
	Events  record.EventRecorder

	// told has the findings that have had their event, and released the Ingresses that have no address of lite's.
	told     map[finding]bool
	released map[types.UID]bool
	written  map[types.UID]write

	mu       sync.Mutex
	warnings []string
}

// write is the last that lite made of an Ingress's addresses. over is the version that it replaced, which a cache may still have.
type write struct {
	addresses []string
	over      string
}

type finding struct {
	ingress types.UID
	message string
}

// Sync leaves the Ingresses alone in a cluster without a node of lite's.
func (r *Reporter) Sync(ctx context.Context) (err error) {
	members := nodes.List(r.Nodes)
	if len(members) == 0 {
		return nil
	}
	plan := r.Cluster.Plan()
	if _, absent := r.Cluster.Classes.Get(ingress.Class); absent != nil && len(plan.Ingresses) > 0 {
		// It is not marked as the default, which would write it into every Ingress, and keep those from a later controller.
		_, err = r.Client.IngressClasses().Apply(ctx,
			apply.IngressClass(ingress.Class).WithSpec(apply.IngressClassSpec().WithController(ingress.Controller)),
			metav1.ApplyOptions{FieldManager: fieldManager})
	}

	addresses, released, written := addressesOf(members), map[types.UID]bool{}, map[types.UID]write{}
	all, _ := r.Cluster.Ingresses.List(labels.Everything()) // a cache's cannot fail
	for _, i := range all {
		has := i.Status.LoadBalancer.Ingress
		if len(addresses) > 0 && slices.Contains(plan.Ingresses, i) {
			last := r.written[i.UID]
			switch wrote := slices.Equal(last.addresses, addresses); {
			case slices.EqualFunc(has, addresses, func(a networkingv1.IngressLoadBalancerIngress, ip string) bool { return a.IP == ip }):
				written[i.UID] = write{addresses: addresses}
			case wrote && last.over == i.ResourceVersion:
				written[i.UID] = last
			// To write again would have the two take turns for ever.
			case wrote && len(has) > 0:
				written[i.UID] = last
				plan.Findings = append(plan.Findings, ingress.Finding{Ingress: i, Reason: ingress.ReasonConflict,
					Message: "another controller sets its address: give it an IngressClass of that controller's, " +
						"or pass --disable=ingress"})
			default:
				failure := r.setAddresses(ctx, i, addresses)
				if failure == nil {
					written[i.UID] = write{addresses, i.ResourceVersion}
				}
				err = errors.Join(err, failure)
			}
		} else if len(has) > 0 {
			var failure error
			if !r.released[i.UID] {
				failure = r.setAddresses(ctx, i, nil)
			}
			released[i.UID], err = failure == nil, errors.Join(err, failure)
		} else if class := i.Spec.IngressClassName; class != nil && !slices.Contains(plan.Ingresses, i) {
			if _, absent := r.Cluster.Classes.Get(*class); absent != nil {
				plan.Findings = append(plan.Findings, ingress.Finding{Ingress: i, Reason: ingress.ReasonRefused,
					Message: fmt.Sprintf("there is no IngressClass %s: install its controller, or name the class %s",
						*class, ingress.Class)})
			}
		}
	}
	r.released, r.written = released, written
	r.tell(plan, members)
	return err
}

// setAddresses, with none, removes only those that lite has set. Another controller's stay.
func (r *Reporter) setAddresses(ctx context.Context, i *networkingv1.Ingress, addresses []string) error {
	wanted := apply.Ingress(i.Name, i.Namespace)
	if addresses != nil {
		balancer := apply.IngressLoadBalancerStatus()
		for _, address := range addresses {
			balancer.WithIngress(apply.IngressLoadBalancerIngress().WithIP(address))
		}
		wanted.WithStatus(apply.IngressStatus().WithLoadBalancer(balancer))
	}
	_, err := r.Client.Ingresses(i.Namespace).ApplyStatus(ctx, wanted, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	return err
}

func addressesOf(members []*corev1.Node) (addresses []string) {
	serving := slices.DeleteFunc(slices.Clone(members), func(n *corev1.Node) bool {
		return len(ingress.PortsOf(n)) == 0 || !nodes.AddressOf(n).IsValid()
	})
	for _, node := range serving {
		// If none is ready, as at a boot, there is nothing to be gained by leaving them out.
		if nodes.IsReady(node) || !slices.ContainsFunc(serving, nodes.IsReady) {
			addresses = append(addresses, nodes.AddressOf(node).String())
		}
	}
	return addresses
}

func (r *Reporter) tell(plan ingress.Plan, members []*corev1.Node) {
	told := map[finding]bool{}
	var warnings []string
	for _, f := range plan.Findings {
		key := finding{f.Ingress.UID, f.Message}
		if !r.told[key] {
			r.Events.Event(f.Ingress, corev1.EventTypeWarning, f.Reason, f.Message)
		}
		told[key] = true
		if f.Reason != ingress.ReasonIgnored {
			warnings = append(warnings, fmt.Sprintf("the Ingress %s: %s", ingress.NameOf(f.Ingress), f.Message))
		}
	}
	if len(plan.Ingresses) > 0 && !slices.ContainsFunc(members, ingress.RunsOn) {
		warnings = append(warnings, fmt.Sprintf(
			"no node serves the Ingresses: to trust one with their keys, run `kubectl label node %s %s=true`",
			members[0].Name, ingress.NodeLabel))
	}
	slices.Sort(warnings)
	r.told = told
	r.mu.Lock()
	defer r.mu.Unlock()
	r.warnings = warnings
}

// Check warns of the rules that are not served.
func (r *Reporter) Check(_ context.Context, report *status.Report) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	report.Warnings = append(report.Warnings, r.warnings...)
	return nil
}
