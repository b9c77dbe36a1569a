package schema

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/lite/lite/pkg/manifest/parse"
)

const crd = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pumps.example.com}
spec:
  group: example.com
  names: {kind: Pump, plural: pumps}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, required: [phase], properties: {phase: {type: string}}}
          spec:
            type: object
            required: [low, high]
            properties: {low: {type: integer, minimum: 0}, high: {type: integer, default: 10}}
            x-kubernetes-validations: [{rule: self.low <= self.high}]
`

func check(t *testing.T, c *Checker, text string) (fields []string, err error) {
	t.Helper()
	objects, errs := parse.File([]byte(text))
	if len(errs) > 0 {
		t.Fatalf("%s: %v", text, errs)
	}
	faults, err := c.Check(&objects[0], objects[0].JSON)
	for _, fault := range faults {
		fields = append(fields, fault.Field)
	}
	return fields, err
}

func TestFaultsNameTheirField(t *testing.T) {
	const (
		deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n"
		pump       = "apiVersion: example.com/v1\nkind: Pump\nmetadata: {name: a}\n"
	)
	c := NewChecker()
	if _, err := check(t, c, pump); !errors.Is(err, ErrNoSchema) {
		t.Errorf("got %v before the CRD, want %v", err, ErrNoSchema)
	}
	for _, test := range []struct{ name, text, want string }{
		{"a valid object", deployment + "spec: {replicas: 2}", ""},
		{"a misspelt field", deployment + "spec: {replica: 2}", "spec.replica"},
		{"a field in another case", deployment + "spec: {Replicas: 2}", "spec.Replicas"},
		{"a wrong type", deployment + "spec: {replicas: two}", "spec.replicas"},
		{"a misspelt kind", strings.Replace(deployment, "Deployment", "Deploymnt", 1), "kind"},
		{"a misspelt group", strings.Replace(deployment, "apps/", "app/", 1), "kind"},
		{"a removed version", strings.Replace(deployment, "apps/v1", "extensions/v1beta1", 1), "apiVersion"},
		{"a wrong name", strings.Replace(deployment, "web", "Web", 1), "metadata.name"},
		{"a role's freer name", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'shop:View'}}", ""},
		{"a CRD under a wrong name", strings.Replace(crd, "pumps.example", "pump.example", 1), "metadata.name"},

		{"a CRD", crd, ""},
		{"a default fills a required field", pump + "spec: {low: 1}", ""},
		{"a status is ignored", pump + "spec: {low: 1}\nstatus: {}", ""},
		{"a missing field", pump + "spec: {high: 1}", "spec.low"},
		{"an unknown field", pump + "spec: {low: 1, hihg: 2}", "spec.hihg"},
		{"a value out of range", pump + "spec: {low: -1}", "spec.low"},
		{"a broken CEL rule", pump + "spec: {low: 11}", "spec"},
		{"a version that is not served", strings.Replace(pump, "/v1", "/v2", 1), "apiVersion"},
	} {
		if got, err := check(t, c, test.text); err != nil || !slices.Equal(got, strings.Fields(test.want)) {
			t.Errorf("%s: got faults at %q (%v), want %q", test.name, got, err, test.want)
		}
	}
}

// client-go's getters take a namespace for just the kinds that have one.
func TestScopesAreClientGos(t *testing.T) {
	kinds := map[reflect.Type]parse.Kind{}
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		if object, _ := scheme.Scheme.New(gvk); !isRemoved(object) {
			kinds[reflect.PointerTo(goType)] = parse.Kind{Group: gvk.Group, Kind: gvk.Kind}
		}
	}
	c, checked := NewChecker(), 0
	for group := range reflect.TypeFor[kubernetes.Interface]().Methods() {
		for getter := range group.Type.Out(0).Methods() {
			if getter.Type.NumOut() != 1 {
				continue
			}
			get, stored := getter.Type.Out(0).MethodByName("Get")
			if !stored || kinds[get.Type.Out(0)].Kind == "" {
				continue
			}
			checked++
			kind := kinds[get.Type.Out(0)]
			if namespaced, known := c.Scope(kind); !known || namespaced != (getter.Type.NumIn() == 1) {
				t.Errorf("%v: namespaced is %t and known %t: correct clusterWide", kind, namespaced, known)
			}
		}
	}
	if checked < 50 {
		t.Errorf("only %d kinds were found", checked)
	}
}
