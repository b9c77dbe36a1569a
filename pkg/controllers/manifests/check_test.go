package manifests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const widgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [size]
            properties: {size: {type: integer, default: 1}}
            x-kubernetes-validations: [{rule: self.size < 10, message: too big}]
`

func TestCheck(t *testing.T) {
	object := func(apiVersion, kind, metadata, rest string) string {
		return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s\n", apiVersion, kind, metadata, rest)
	}
	widget := func(rest string) string { return object("example.com/v1", "Widget", "w", rest) }
	role := func(metadata string) string {
		return object("rbac.authorization.k8s.io/v1", "ClusterRole", metadata, "")
	}
	for _, test := range []struct{ text, error, warning string }{
		{text: widget("spec: {}") + role("'system:x'") + object("v1", "Service", "s", "spec: {ports: [{port: 80, targetPort: web}]}")},
		{text: "", warning: "zero bytes"},
		{text: object("other.io/v1", "Gadget", "g", ""), warning: "no valid CRD"},
		{
			text:  object("apps/v1", "Deployment", "d", "spec:\n  replcas: 1"),
			error: "x.yaml:6: Deployment.apps/default/d: spec.replcas: unknown field",
		},
		{
			text:  object("apps/v1", "Deployment", "d", "spec:\n  replicas: two"),
			error: "x.yaml:6: Deployment.apps/default/d: spec.replicas: expected int32, not string",
		},
		{text: object("v1", "ConfigMap", "My_Map", ""), error: "x.yaml:4: ConfigMap/default/My_Map: metadata.name: Invalid value"},
		{text: object("v1", "ConfigMpa", "c", ""), error: "x.yaml:3: ConfigMpa/default/c: Kubernetes has no kind"},
		{text: object("app/v1", "Deployment", "d", ""), error: "no kind Deployment in app/v1"},
		{text: object("extensions/v1beta1", "Ingress", "i", ""), error: "no longer served"},
		{text: role("r") + role("r, namespace: x"), error: "also declared in"},
		{text: widget("spec:\n  sise: 1"), error: "x.yaml:6: Widget.example.com/w: spec.sise: unknown field"},
		{text: widget("spec: {size: big}"), error: "must be of type integer"},
		{text: widget("spec: {size: 11}"), error: "too big"},
		{text: object("example.com/v2", "Widget", "w", ""), error: "does not serve version v2"},
		{text: strings.Replace(widgetCRD, "widgets.example.com", "wrong.example.com", 1), error: "must be spec.names.plural"},
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{"z.yaml": widgetCRD, "x.yaml": test.text} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		result := Check(t.Context(), nil, dir)
		fits := func(problems []Problem, want string) bool {
			return (len(problems) == 0) == (want == "") && strings.Contains(fmt.Sprint(problems), want)
		}
		if !fits(result.Errors, test.error) || !fits(result.Warnings, test.warning) {
			t.Errorf("%s gives errors %v and warnings %v, want %q and %q", test.text, result.Errors,
				result.Warnings, test.error, test.warning)
		}
	}
}

func TestCheckRefusesAPathWithNothingToCheck(t *testing.T) {
	if result := Check(t.Context(), nil, t.TempDir(), filepath.Join(t.TempDir(), "missing")); len(result.Errors) != 2 {
		t.Errorf("got %v, want two errors", result.Errors)
	}
}
