package ingress

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lite/lite/test/harness/cached"
)

func object(name, annotations, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, namespace: a, annotations: {%s}}, spec: {%s}}\n",
		name, annotations, spec)
}

func TestWhichIngressesAreLites(t *testing.T) {
	class := func(name, controller, isDefault string) string {
		return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: %s}, "+
			"metadata: {name: %s, annotations: {ingressclass.kubernetes.io/is-default-class: %q}}}\n", controller, name, isDefault)
	}
	all := object("annotated", "kubernetes.io/ingress.class: nginx", "") + object("none", "", "")
	for _, name := range []string{"lite", "nginx", "other", "traefik"} {
		all += object(name, "", "ingressClassName: "+name)
	}
	for classes, want := range map[string]string{
		"": "annotated lite nginx none traefik",
		class("nginx", "k8s.io/ingress-nginx", "false"): "lite none traefik",
		class("other", "example.com/other", "true"):     "annotated lite nginx traefik",
		class("other", Controller, "true"):              "annotated lite nginx none other traefik",
	} {
		var got []string
		for _, i := range In(cached.Objects(t, all+classes)).Served("") {
			got = append(got, i.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with %q: got %v, want %s", classes, got, want)
		}
	}
}

const (
	web = "---\n{apiVersion: v1, kind: Service, metadata: {name: web, namespace: a}, spec: {ports: [{name: http, port: 80, protocol: TCP}, " +
		"{name: rpc, port: 81, protocol: TCP, appProtocol: kubernetes.io/h2c}, {name: secure, port: 443, protocol: TCP}]}}\n" +
		"---\n{apiVersion: v1, kind: Service, metadata: {name: alias, namespace: a}, spec: {type: ExternalName}}\n"
	toWeb = "defaultBackend: {service: {name: web, port: {number: 80}}}"
)

func TestAProtectionIsGivenOrTheIngressRefused(t *testing.T) {
	for annotations, want := range map[string]string{
		nginx + "auth-type: basic":                            ReasonRefused,
		nginx + "auth-url: 'http://sso'":                      ReasonRefused,
		nginx + "auth-tls-secret: a/ca":                       ReasonRefused,
		nginx + "denylist-source-range: 192.0.2.0/24":         ReasonRefused,
		nginx + "configuration-snippet: deny all;":            ReasonRefused,
		nginx + "whitelist-source-range: 192.0.2.0/33":        ReasonRefused,
		nginx + "whitelist-source-range: ''":                  ReasonRefused,
		traefik + "router.middlewares: a-login@kubernetescrd": ReasonRefused,
		traefik + "router.tls.options: a-mutual":              ReasonRefused,
		traefik + "router.entrypoints: internal":              ReasonRefused,
		"ingress.kubernetes.io/auth-secret: users":            ReasonRefused,
		"nginx.org/basic-auth-secret: users":                  ReasonRefused,
		"haproxy.org/allow-list: 192.0.2.0/24":                ReasonRefused,
		"lite.internal/allow-source-range: 192.0.2.0/24":      ReasonRefused,
		"k8s.apisix.apache.org/auth-type: basicAuth":          ReasonRefused,
		nginx + "enable-global-auth: 'false'":                 ReasonIgnored,
		nginx + "rewrite-target: /":                           ReasonIgnored,
		// cert-manager's solver has the first.
		nginx + "whitelist-source-range: '0.0.0.0/0,::/0'": "",
		traefik + "router.entrypoints: 'web, websecure'":   "",
		"cert-manager.io/cluster-issuer: authority":        "",
		"example.com/author: someone":                      "",
	} {
		plan, got := In(cached.Objects(t, web+object("i", annotations, toWeb))).Plan(), ""
		for _, f := range plan.Findings {
			got += f.Reason
		}
		if got != want || plan.Routes[0].Refused != (want == ReasonRefused) {
			t.Errorf("%s: got %q and %+v, want %q", annotations, got, plan.Routes[0].Options, want)
		}
	}
}

func TestBackends(t *testing.T) {
	for backend, want := range map[string]string{
		"service: {name: web, port: {number: 80}}":   "{a/web http http}",
		"service: {name: web, port: {name: rpc}}":    "{a/web rpc h2c}",
		"service: {name: web, port: {number: 443}}":  "{a/web secure https}",
		"service: {name: web, port: {number: 8080}}": "has no TCP port 8080",
		"service: {name: wbe, port: {number: 80}}":   "has no Service wbe",
		"service: {name: alias, port: {number: 80}}": "is an ExternalName",
		"resource: {kind: Bucket, name: files}":      "name a Service",
	} {
		plan := In(cached.Objects(t, web+object("i", "", "defaultBackend: {"+backend+"}"))).Plan()
		got := fmt.Sprint(plan.Routes[0].Backend)
		for _, f := range plan.Findings {
			got += f.Message
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", backend, got, want)
		}
	}
}

func TestTheOlderIngressKeepsAPath(t *testing.T) {
	made := func(name, year string) string {
		return strings.Replace(object(name, "", toWeb), "metadata: {", "metadata: {creationTimestamp: '"+year+"-01-01T00:00:00Z', ", 1)
	}
	plan := In(cached.Objects(t, web+made("new", "2021")+made("old", "2020"))).Plan()
	if len(plan.Routes) != 1 || len(plan.Findings) != 1 || !strings.Contains(plan.Findings[0].Message, "older Ingress a/old") {
		t.Errorf("got %+v", plan)
	}
}
