package ingress

import (
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/test/harness/cached"
)

func TestOnlyATrustedAgentReadsOnlyTheKeys(t *testing.T) {
	caches := cached.Objects(t, `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: ours, namespace: a}, spec: {tls: [{secretName: key}]}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: theirs, namespace: a}, spec: {ingressClassName: other, tls: [{secretName: their-key}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: plain, annotations: {`+join.KeyAnnotation+`: k}}}
---
{apiVersion: v1, kind: Node, metadata: {name: trusted, annotations: {`+join.KeyAnnotation+`: k}, labels: {lite.internal/ingress: "true"}}}`)
	authorize := KeyAccess(ingress.In(caches), caches.Core().V1().Nodes().Lister())
	for _, c := range []struct {
		node, verb, namespace, name string
		allowed                     bool
	}{
		{"trusted", "watch", "a", "key", true},
		{"plain", "watch", "a", "key", false},
		{"trusted", "update", "a", "key", false},
		{"trusted", "list", "a", "", false},
		{"trusted", "list", "", "key", false},
		{"trusted", "get", "b", "key", false},
		{"trusted", "get", "a", "their-key", false},
	} {
		decision, _, err := authorize(t.Context(), authorizer.AttributesRecord{
			User: &user.DefaultInfo{Name: "system:node:" + c.node, Groups: []string{join.AgentGroup}}, ResourceRequest: true,
			Verb: c.verb, Resource: "secrets", Namespace: c.namespace, Name: c.name,
		})
		if err != nil || (decision == authorizer.DecisionAllow) != c.allowed {
			t.Errorf("%+v: got %v, %v", c, decision, err)
		}
	}
}
