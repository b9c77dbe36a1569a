package server

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"k8s.io/client-go/rest"
	"k8s.io/kube-openapi/pkg/handler"

	h "github.com/lite/lite/test/harness"
)

func TestOpenAPI(t *testing.T) {
	s := h.Start(t)
	discovery := s.Client.Discovery()
	withField := func(field string) string {
		return strings.Replace(h.CRD("Widget"), "x-kubernetes-preserve-unknown-fields: true", "properties: {"+field+": {type: string}}", 1)
	}
	urlOf := func(s *h.Server, path string) string {
		if document := h.Must(s.Client.Discovery().OpenAPIV3().Paths())[path]; document != nil {
			return document.ServerRelativeURL()
		}
		return ""
	}

	t.Run("every listed document is served", func(t *testing.T) {
		paths := h.Must(discovery.OpenAPIV3().Paths())
		for _, group := range h.Must(discovery.ServerGroups()).Groups[1:] {
			if paths["apis/"+group.PreferredVersion.GroupVersion] == nil {
				t.Errorf("%s is not listed", group.Name)
			}
		}
		for path, document := range paths {
			if body, err := document.Schema("application/json"); err != nil || !strings.Contains(string(body), `"/`+path) {
				t.Errorf("%s: %v: %.100s", path, err, body)
			}
		}
		s.KubectlShows(t, "Number of desired pods", "explain", "deployment.spec.replicas")
	})
	t.Run("both versions follow a CRD", func(t *testing.T) {
		var old, current string
		for _, field := range []string{"firstField", "secondField"} {
			s.Apply(t, withField(field))
			s.KubectlShows(t, field, "explain", "widget")
			s.KubectlShows(t, field, "get", "--raw", "/openapi/v2")
			// Clients keep what a URL gave for good.
			old = current
			h.Eventually(t, "a new URL", func() error {
				current = urlOf(s, "apis/example.com/v1")
				if current == old {
					return fmt.Errorf("it is still %q", old)
				}
				return nil
			})
		}
		if got := get(t, s.REST, old); got.Request.URL.RequestURI() == old || got.Header.Get("Cache-Control") != "public, immutable" {
			t.Errorf("the old URL leads to %v, with %v", got.Request.URL, got.Header)
		}
		s.Kubectl(t, "delete", "crd", "widgets.example.com")
		h.Eventually(t, "the kind to go", func() error {
			if url := urlOf(s, "apis/example.com/v1"); url != "" ||
				strings.Contains(s.Kubectl(t, "get", "--raw", "/openapi/v2"), "com.example.v1.Widget") {
				return fmt.Errorf("it is in version 2, or at %q", url)
			}
			return nil
		})
		// A URL follows from the schema alone, so another cluster's cannot mislead.
		s.Apply(t, withField("firstField"))
		s.KubectlShows(t, old, "get", "--raw", "/openapi/v3")
	})
	t.Run("version 2 is what upstream's converter makes of the JSON", func(t *testing.T) {
		got := h.Must(discovery.OpenAPISchema())
		want := got.ProtoReflect().New().Interface()
		if err := proto.Unmarshal(h.Must(handler.ToProtoBinary([]byte(s.Kubectl(t, "get", "--raw", "/openapi/v2")))), want); err != nil {
			t.Fatal(err)
		}
		if len(got.Definitions.AdditionalProperties) < 500 || !proto.Equal(got, want) {
			t.Error("they differ")
		}
	})
	t.Run("version 2 honours headers", func(t *testing.T) {
		etag := get(t, s.REST, "/openapi/v2").Header.Get("Etag")
		for header, want := range map[[2]string]int{
			{"If-None-Match", etag}: 304, {"If-None-Match", `"other"`}: 200, {"Accept", "text/html"}: 406,
		} {
			request := h.Must(http.NewRequest(http.MethodGet, s.REST.Host+"/openapi/v2", nil))
			request.Header.Set(header[0], header[1])
			response := h.Must(h.Must(rest.HTTPClientFor(s.REST)).Do(request))
			if _ = response.Body.Close(); response.StatusCode != want {
				t.Errorf("%v gives %d, want %d", header, response.StatusCode, want)
			}
		}
	})
	t.Run("policies are type-checked", func(t *testing.T) {
		s.Apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: misspelt}
spec:
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}]}
  validations: [{expression: object.spec.replikas > 1}]`)
		s.KubectlShows(t, "undefined field 'replikas'", "get", "validatingadmissionpolicy", "misspelt",
			"-o", "jsonpath={.status.typeChecking}")
	})
	t.Run("a URL outlives a restart, but not a change of flags", func(t *testing.T) {
		url := urlOf(s, "api/v1")
		for _, flags := range [][]string{nil, {"--kube-apiserver-arg=feature-gates=StorageVersionAPI=true,APIServerIdentity=true",
			"--kube-apiserver-arg=runtime-config=internal.apiserver.k8s.io/v1alpha1=true"}} {
			s.Stop(t)
			s = h.StartIn(t, s.Dir, flags...)
			if now := urlOf(s, "api/v1"); (now == url) != (flags == nil) {
				t.Errorf("with flags %v, %s became %s", flags, url, now)
			}
		}
		// Those gates make upstream replace the chain of filters.
		s.KubectlShows(t, "io.k8s.api.apps.v1.Deployment", "get", "--raw", "/openapi/v2")
	})
}
