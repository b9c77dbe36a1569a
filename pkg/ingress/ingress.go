// Package ingress says what lite makes of the cluster's Ingresses. The nodes that serve them, and the leader
// that reports on them, all go by the same Plan.
package ingress

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	listers "k8s.io/client-go/listers/networking/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/join"
)

const (
	// Class is lite's IngressClass, and Controller is what that names.
	Class, Controller = "lite", "lite.internal/ingress"
	// NodeLabel, if true, makes an agent serve the Ingresses, and lets it read their keys. If false, it keeps a server's node from that.
	NodeLabel = "lite.internal/ingress"
	// PortsAnnotation lists, on a Node, the ports on which it serves them: [80,443].
	PortsAnnotation = "lite.internal/ports-ingress"

	classAnnotation = "kubernetes.io/ingress.class"
)

// standsInFor are the classes that lite serves unless the cluster has another controller for them.
var standsInFor = []string{Class, "traefik", "nginx"}

// Cluster is the caches that a Plan is made from. Listing one cannot fail.
type Cluster struct {
	Ingresses listers.IngressLister
	Classes   listers.IngressClassLister
	Services  corelisters.ServiceLister
}

// Served lists the Ingresses that are lite's, the oldest first.
func (c Cluster) Served(namespace string) []*networkingv1.Ingress {
	classes, _ := c.Classes.List(labels.Everything())
	othersDefault := slices.ContainsFunc(classes, func(class *networkingv1.IngressClass) bool {
		return class.Spec.Controller != Controller && class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
	})
	all, _ := c.Ingresses.Ingresses(namespace).List(labels.Everything())
	all = slices.DeleteFunc(all, func(i *networkingv1.Ingress) bool {
		name := classOf(i)
		if name == "" {
			return othersDefault
		}
		if class, err := c.Classes.Get(name); err == nil {
			return class.Spec.Controller != Controller
		}
		return !slices.Contains(standsInFor, name)
	})
	slices.SortFunc(all, func(a, b *networkingv1.Ingress) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(NameOf(a), NameOf(b)))
	})
	return all
}

// NameOf includes the namespace.
func NameOf(i *networkingv1.Ingress) string { return i.Namespace + "/" + i.Name }

func classOf(i *networkingv1.Ingress) string {
	if i.Spec.IngressClassName != nil {
		return *i.Spec.IngressClassName
	}
	return i.Annotations[classAnnotation]
}

// RunsOn reports whether one of lite's nodes is to serve the Ingresses. An agent is not trusted with their keys unless it is told to.
func RunsOn(node *corev1.Node) bool {
	if wanted, isSet := node.Labels[NodeLabel]; isSet {
		return wanted == "true"
	}
	return node.Annotations[join.KeyAnnotation] == ""
}

// PortsOf lists the ports on which a node says that it does.
func PortsOf(node *corev1.Node) (ports []int32) {
	if RunsOn(node) {
		_ = json.Unmarshal([]byte(node.Annotations[PortsAnnotation]), &ports) // then there are none
	}
	return ports
}

// In returns the caches of a factory, which the caller has yet to start.
func In(factory informers.SharedInformerFactory) Cluster {
	networking := factory.Networking().V1()
	return Cluster{networking.Ingresses().Lister(), networking.IngressClasses().Lister(), factory.Core().V1().Services().Lister()}
}

// Informers are those whose changes can change a Plan.
func Informers(factory informers.SharedInformerFactory) []cache.SharedIndexInformer {
	networking := factory.Networking().V1()
	return []cache.SharedIndexInformer{
		networking.Ingresses().Informer(), networking.IngressClasses().Informer(), factory.Core().V1().Services().Informer(),
	}
}
