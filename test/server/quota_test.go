package server

import (
	"fmt"
	"testing"

	h "github.com/lite/lite/test/harness"
)

func TestQuotaIsCountedWhileAKindCannotBeListed(t *testing.T) {
	t.Parallel()
	s := h.Start(t)
	expectUsed := func(want string) {
		t.Helper()
		h.Eventually(t, "the count", func() error {
			if got := s.Kubectl(t, "get", "quota", "limits", "-o", "jsonpath={.status.used}"); got != want {
				return fmt.Errorf("it is %q, want %s", got, want)
			}
			return nil
		})
	}
	s.Apply(t, h.CRD("Thing"))
	s.Kubectl(t, "wait", "--for=condition=Established", "crd/things.example.com")
	s.Apply(t, "{apiVersion: example.com/v1, kind: Thing, metadata: {name: one}}")
	s.Apply(t, h.CRD("Thing")+`    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: absent}}}}`)
	s.KubectlShows(t, "example.com/v2", "api-resources", "--api-group=example.com")
	s.Kubectl(t, "create", "secret", "generic", "one")

	s.Kubectl(t, "create", "quota", "limits", "--hard=secrets=5,count/things.example.com=5")
	expectUsed(`{"secrets":"1"}`)

	s.Stop(t)
	s = h.StartIn(t, s.Dir)
	s.Kubectl(t, "delete", "secret", "one")
	expectUsed(`{"secrets":"0"}`)

	s.Kubectl(t, "patch", "crd", "things.example.com", "--type=merge", "-p", `{"spec":{"conversion":null}}`)
	expectUsed(`{"count/things.example.com":"1","secrets":"0"}`)
}
