package ingress

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Plan is what to serve.
type Plan struct {
	Ingresses []*networkingv1.Ingress
	// Routes come in the order in which those of one host are tried.
	Routes       []Route
	Certificates []Certificate
	Findings     []Finding
}

// Match is how a Route's path is compared.
type Match int

// Of two routes with the same path, the one with the earlier Match wins.
const (
	MatchExact Match = iota
	// MatchElements is the path type Prefix. Its path has no slash at the end.
	MatchElements
	// MatchText is ImplementationSpecific: a plain prefix, as in nginx and Traefik.
	MatchText
	// MatchRest is a default backend.
	MatchRest
)

// Route is one path of a host. An empty host is any.
type Route struct {
	Host, Path string
	Match      Match
	// Backend is the zero value if there is none to be had.
	Backend Backend
	Options
	ingress *networkingv1.Ingress
}

// Backend is a port of a Service, by the name that it has in the EndpointSlices.
type Backend struct {
	Service  types.NamespacedName
	Port     string
	Protocol Protocol
}

// Protocol is what a Backend speaks.
type Protocol string

// A gRPC request goes to a backend of HTTP1 as H2C.
const (
	HTTP1 Protocol = "http"
	H2C   Protocol = "h2c"
	HTTPS Protocol = "https"
)

// protocols has the words of appProtocol, and of nginx's and Traefik's annotations.
var protocols = map[string]Protocol{"http": HTTP1, "h2c": H2C, "kubernetes.io/h2c": H2C, "grpc": H2C, "https": HTTPS, "grpcs": HTTPS}

// Certificate is a Secret for some hosts.
type Certificate struct {
	Secret  types.NamespacedName
	Hosts   []string
	Ingress *networkingv1.Ingress
}

// Finding is a part of an Ingress that does not work as it is written.
type Finding struct {
	Ingress         *networkingv1.Ingress
	Reason, Message string
}

// The reasons of findings.
const (
	ReasonIgnored  = "Ignored"
	ReasonRefused  = "NotServed"
	ReasonConflict = "Conflict"
	ReasonBackend  = "NoBackend"
)

// pattern finds where a path becomes a regular expression.
var pattern = regexp.MustCompile(`\.?[*+?]|[()\[\]{}|^$\\]`)

// Plan gives a path to the oldest Ingress that asks for it.
func (c Cluster) Plan() Plan {
	p := Plan{Ingresses: c.Served(metav1.NamespaceAll)}
	for _, i := range p.Ingresses {
		options := p.readAnnotations(i)
		add := func(route Route, backend networkingv1.IngressBackend) {
			route.Options, route.ingress, route.Backend = options, i, c.resolve(&p, i, backend, options.protocol)
			route.HTTPSOnly = route.HTTPSOnly || options.redirectsTLSHosts && slices.ContainsFunc(i.Spec.TLS,
				func(tls networkingv1.IngressTLS) bool { return slices.Contains(tls.Hosts, route.Host) })
			p.addRoute(route)
		}
		if i.Spec.DefaultBackend != nil {
			add(Route{Match: MatchRest}, *i.Spec.DefaultBackend)
		}
		for _, rule := range i.Spec.Rules {
			if i.Spec.DefaultBackend != nil {
				add(Route{Host: rule.Host, Match: MatchRest}, *i.Spec.DefaultBackend)
			}
			for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
				add(p.routeOf(i, rule.Host, path, options), path.Backend)
			}
		}
		p.addCertificates(i)
	}
	slices.SortStableFunc(p.Routes, func(a, b Route) int {
		return cmp.Or(len(strings.TrimRight(b.Path, "/"))-len(strings.TrimRight(a.Path, "/")),
			int(a.Match-b.Match), len(b.Path)-len(a.Path))
	})
	return p
}

func (p *Plan) routeOf(i *networkingv1.Ingress, host string, path networkingv1.HTTPIngressPath, options Options) Route {
	route := Route{Host: host, Path: path.Path, Match: MatchText}
	switch ptr.Deref(path.PathType, "") {
	case networkingv1.PathTypeExact:
		return Route{Host: host, Path: path.Path, Match: MatchExact}
	case networkingv1.PathTypePrefix:
		route.Path, route.Match = strings.TrimRight(path.Path, "/"), MatchElements
	}
	if start := pattern.FindStringIndex(path.Path); start != nil {
		p.find(i, ReasonIgnored, fmt.Sprintf("lite has no regular expressions, as in the path %s: use a plain prefix", path.Path))
		// What it was meant to guard must not fall to another rule.
		if options.isGuarded() {
			route.Path, route.Match = path.Path[:start[0]], MatchText
		}
	}
	return route
}

func (p *Plan) addRoute(route Route) {
	i := slices.IndexFunc(p.Routes, func(r Route) bool { return r.Host == route.Host && r.Path == route.Path && r.Match == route.Match })
	switch {
	case i < 0:
		p.Routes = append(p.Routes, route)
	// One that has rules still has its default backend for those hosts.
	case p.Routes[i].ingress != route.ingress && (route.Match != MatchRest || len(route.ingress.Spec.Rules) == 0):
		p.find(route.ingress, ReasonConflict, fmt.Sprintf("%s%s belongs to the older Ingress %s: remove it from one of them",
			cmp.Or(route.Host, "*"), cmp.Or(route.Path, "/"), NameOf(p.Routes[i].ingress)))
	}
}

func (p *Plan) addCertificates(i *networkingv1.Ingress) {
	for _, tls := range i.Spec.TLS {
		if tls.SecretName == "" {
			continue
		}
		wanted := Certificate{types.NamespacedName{Namespace: i.Namespace, Name: tls.SecretName}, slices.Clone(tls.Hosts), i}
		if len(wanted.Hosts) == 0 {
			for _, rule := range i.Spec.Rules {
				wanted.Hosts = append(wanted.Hosts, rule.Host)
			}
		}
		if len(wanted.Hosts) == 0 {
			wanted.Hosts = []string{""}
		}
		p.Certificates = append(p.Certificates, wanted)
	}
}

func (c Cluster) resolve(p *Plan, i *networkingv1.Ingress, backend networkingv1.IngressBackend, protocol Protocol) Backend {
	if backend.Service == nil {
		p.find(i, ReasonBackend, "lite has no backends of the kind resource: name a Service")
		return Backend{}
	}
	name, wanted := backend.Service.Name, backend.Service.Port
	service, err := c.Services.Services(i.Namespace).Get(name)
	if err != nil {
		p.find(i, ReasonBackend, fmt.Sprintf("its namespace has no Service %s: create that, or correct the name", name))
		return Backend{}
	}
	// That could lead anyone who may create an Ingress to what only the host can reach.
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		p.find(i, ReasonBackend, fmt.Sprintf("the Service %s is an ExternalName: give it an EndpointSlice with the address instead", name))
		return Backend{}
	}
	for _, port := range service.Spec.Ports {
		if port.Protocol == corev1.ProtocolTCP && (port.Port == wanted.Number || wanted.Name != "" && port.Name == wanted.Name) {
			// That is Traefik's rule, and charts that were written for it rely on it.
			if port.AppProtocol == nil && classOf(i) != "nginx" && (port.Port == 443 || strings.HasPrefix(port.Name, "https")) {
				port.AppProtocol = new(cmp.Or(service.Annotations[traefik+"service.serversscheme"], "https"))
			}
			return Backend{types.NamespacedName{Namespace: i.Namespace, Name: name}, port.Name, cmp.Or(protocol,
				protocols[ptr.Deref(port.AppProtocol, "")], protocols[service.Annotations[traefik+"service.serversscheme"]], HTTP1)}
		}
	}
	p.find(i, ReasonBackend, fmt.Sprintf("the Service %s has no TCP port %s: give the Service's port, and not the container's",
		name, cmp.Or(wanted.Name, fmt.Sprint(wanted.Number))))
	return Backend{}
}

func (p *Plan) find(i *networkingv1.Ingress, reason, message string) {
	if finding := (Finding{i, reason, message}); !slices.Contains(p.Findings, finding) {
		p.Findings = append(p.Findings, finding)
	}
}
