package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	admissionlisters "k8s.io/client-go/listers/admissionregistration/v1"
	apiregistration "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"
	aggregator "k8s.io/kube-aggregator/pkg/apiserver"
	apiservicelisters "k8s.io/kube-aggregator/pkg/client/listers/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/lite/lite/pkg/manifest/parse"
)

// dialWait bounds the look at a webhook that has a URL.
const dialWait = time.Second

// backends are the servers that users have made the API depend on.
type backends struct {
	mutating    admissionlisters.MutatingWebhookConfigurationLister
	validating  admissionlisters.ValidatingWebhookConfigurationLister
	apiServices apiservicelisters.APIServiceLister
	resolver    aggregator.ServiceResolver
	checkDial   func(netip.Addr) error
}

func (b *backends) watchWebhooks(factory informers.SharedInformerFactory) {
	b.mutating = factory.Admissionregistration().V1().MutatingWebhookConfigurations().Lister()
	b.validating = factory.Admissionregistration().V1().ValidatingWebhookConfigurations().Lister()
}

// A failClosedHook is a webhook whose failure refuses the request.
type failClosedHook struct {
	kind, configuration, name string
	annotations               map[string]string
	client                    admissionv1.WebhookClientConfig
}

// Blockers lists the fail-closed webhooks and the aggregated APIs that have no backend, and what to do.
func (s *Server) Blockers(ctx context.Context) []string {
	hooks := s.backends.failClosedHooks()
	blockers := make([]string, len(hooks))
	var looking sync.WaitGroup
	for i, hook := range hooks {
		looking.Go(func() {
			if err := s.backends.checkBackend(ctx, hook.client); err != nil {
				blockers[i] = fmt.Sprintf("the webhook %s has no backend (%v), so the requests that it matches are refused: %s",
					hook.name, err, remedy(hook.kind, hook.configuration, hook.annotations))
			}
		})
	}
	looking.Wait()

	services, _ := s.backends.apiServices.List(labels.Everything()) // listing a cache cannot fail
	for _, service := range services {
		available := helper.GetAPIServiceConditionByType(service, apiregistration.Available)
		if service.Spec.Service != nil && available != nil && available.Status != apiregistration.ConditionTrue {
			blockers = append(blockers, fmt.Sprintf("the aggregated API %s has no backend (%s), so namespaces cannot be deleted: %s",
				service.Name, available.Message, remedy("apiservice", service.Name, service.Annotations)))
		}
	}
	slices.Sort(blockers)
	return slices.DeleteFunc(blockers, func(blocker string) bool { return blocker == "" })
}

// remedy knows that lite would put back what is in a manifest.
func remedy(kind, name string, annotations map[string]string) string {
	command := fmt.Sprintf("run `lite kubectl delete %s %s`", kind, name)
	if file := annotations[parse.AnnotationFile]; file != "" {
		command = "take it out of " + filepath.Join(annotations[parse.AnnotationDirectory], file) + " and " + command
	}
	return "start the backend, or " + command
}

func (b *backends) failClosedHooks() (hooks []failClosedHook) {
	add := func(hook failClosedHook, policy *admissionv1.FailurePolicyType, rules []admissionv1.RuleWithOperations) {
		if ptr.Deref(policy, admissionv1.Fail) == admissionv1.Fail && len(rules) > 0 {
			hooks = append(hooks, hook)
		}
	}
	mutating, _ := b.mutating.List(labels.Everything()) // listing a cache cannot fail
	for _, c := range mutating {
		for _, h := range c.Webhooks {
			add(failClosedHook{"mutatingwebhookconfiguration", c.Name, h.Name, c.Annotations, h.ClientConfig}, h.FailurePolicy, h.Rules)
		}
	}
	validating, _ := b.validating.List(labels.Everything())
	for _, c := range validating {
		for _, h := range c.Webhooks {
			add(failClosedHook{"validatingwebhookconfiguration", c.Name, h.Name, c.Annotations, h.ClientConfig}, h.FailurePolicy, h.Rules)
		}
	}
	return hooks
}

// checkBackend takes a Service's word for its backend. Only a URL has to be tried.
func (b *backends) checkBackend(ctx context.Context, client admissionv1.WebhookClientConfig) error {
	if service := client.Service; service != nil {
		target, err := b.resolver.ResolveEndpoint(service.Namespace, service.Name, ptr.Deref(service.Port, 443))
		if err != nil {
			return err
		}
		if addr, err := netip.ParseAddr(target.Hostname()); err == nil && b.checkDial != nil {
			return b.checkDial(addr)
		}
		return nil
	}
	target, err := url.Parse(ptr.Deref(client.URL, ""))
	if err != nil {
		return err
	}
	if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: target}); proxy != nil {
		return nil // only the proxy can tell
	}
	conn, err := (&net.Dialer{Timeout: dialWait}).DialContext(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "443")))
	if err != nil {
		return err
	}
	return conn.Close()
}
