package ingress

import (
	"context"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apply "k8s.io/client-go/applyconfigurations/networking/v1"
	typed "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/tools/record"

	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/test/harness/cached"
)

// statusWrites counts them.
type statusWrites struct {
	typed.NetworkingV1Interface
	typed.IngressInterface
	count int
}

func (w *statusWrites) Ingresses(string) typed.IngressInterface { return w }

func (w *statusWrites) ApplyStatus(context.Context, *apply.IngressApplyConfiguration, metav1.ApplyOptions) (*networkingv1.Ingress, error) {
	w.count++
	return nil, nil
}

func TestWhatTheReporterWritesAndWarnsOf(t *testing.T) {
	const cluster = `{apiVersion: v1, kind: Node, metadata: {name: a, labels: {` + nodes.Label + `: local},
  annotations: {` + ingress.PortsAnnotation + `: "[80]"}}, status: {addresses: [{type: InternalIP, address: 192.0.2.1}]}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: lite}, spec: {controller: ` + ingress.Controller + `}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, `
	writes := &statusWrites{}
	r := Reporter{Client: writes, Events: &record.FakeRecorder{}}
	for _, step := range []struct {
		what, version, class, addresses string
		writes                          int
		warning                         string
	}{
		{"an address from before", "1", "lite", "{ip: 192.0.2.9}", 1, ""},
		{"a cache that lags", "1", "lite", "{ip: 192.0.2.9}", 1, ""},
		{"lite's own", "2", "lite", "{ip: 192.0.2.1}", 1, ""},
		{"another controller's", "3", "lite", "{ip: 192.0.2.7}", 1, "another controller sets its address"},
		{"none", "4", "lite", "", 2, ""},
		{"a misspelt class", "5", "ngnix", "", 2, "there is no IngressClass ngnix"},
	} {
		caches := cached.Objects(t, cluster+"metadata: {name: i, namespace: a, resourceVersion: '"+step.version+"'}, "+
			"spec: {ingressClassName: "+step.class+"}, status: {loadBalancer: {ingress: ["+step.addresses+"]}}}")
		r.Cluster, r.Nodes = ingress.In(caches), caches.Core().V1().Nodes().Lister()
		err := r.Sync(t.Context())
		warned := strings.Join(r.warnings, "; ")
		if err != nil || writes.count != step.writes || !strings.Contains(warned, step.warning) || (warned == "") != (step.warning == "") {
			t.Errorf("%s: got %d writes, the warnings %q and %v", step.what, writes.count, warned, err)
		}
	}
}
