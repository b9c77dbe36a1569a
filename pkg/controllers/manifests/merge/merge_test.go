package merge

import (
	"cmp"
	"reflect"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
)

// A write applies a Deployment's spec, or updates the whole of it.
type write struct {
	manager string
	apply   bool
	spec    string
}

func lite(spec string) write { return write{Manager, true, spec} }

func deployment(t *testing.T, spec string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	text := "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {" + spec + "}"
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

var types = applyconfigurations.NewTypeConverter(scheme.Scheme)

// after returns the object with the managedFields that the API server's own code gives it.
func after(t *testing.T, writes []write) *unstructured.Unstructured {
	t.Helper()
	server := managedfieldstest.NewTestFieldManager(types, appsv1.SchemeGroupVersion.WithKind("Deployment"))
	for _, w := range writes {
		var err error
		if w.apply {
			err = server.Apply(deployment(t, w.spec), w.manager, true)
		} else {
			err = server.Update(deployment(t, w.spec), w.manager)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	live, err := runtime.DefaultUnstructuredConverter.ToUnstructured(server.Live())
	if err != nil {
		t.Fatal(err)
	}
	return &unstructured.Unstructured{Object: live}
}

func expect(t *testing.T, got map[string]any, spec string) {
	t.Helper()
	if want := deployment(t, spec).Object["spec"]; !reflect.DeepEqual(got["spec"], want) {
		t.Errorf("got %v, want %v", got["spec"], want)
	}
}

func container(fields string) string {
	return "template: {spec: {containers: [{name: app, " + fields + "}]}}"
}

func TestMerge(t *testing.T) {
	const one, both = "replicas: 1", "replicas: 1, minReadySeconds: 5"
	const a, b = "{name: A, value: a}", "{name: B, value: b}"
	for name, c := range map[string]struct {
		writes              []write
		file, want          string // want is the file, unless it is given
		repair, needsUpdate bool
	}{
		"a field that left the file goes": {writes: []write{lite(both)}, file: one},
		"also if another tool applied it": {writes: []write{lite(both), {"helm", true, both}}, file: one, needsUpdate: true},
		"what kubectl apply set goes": {
			writes: []write{lite(one), {"kubectl-client-side-apply", false, both}}, file: one, needsUpdate: true,
		},
		"what kubectl edit added stays": {writes: []write{lite(one), {"kubectl-edit", false, both}}, file: one, want: both},
		"what it changed is put back":   {writes: []write{lite(one), {"kubectl-edit", false, "replicas: 3"}}, file: one, repair: true},
		"another's item stays in place": {
			writes: []write{lite(container("env: [" + a + "]")), {"injector", false, container("env: [" + b + ", " + a + "]")}},
			file:   container("env: [" + a + "]"), want: container("env: [" + b + ", " + a + "]"),
		},
		"an item whose key was edited is not doubled": {
			writes: []write{lite(container("env: [" + a + "]")), {"kubectl-edit", false, container("env: [{name: Z, value: a}]")}},
			file:   container("env: [" + a + "]"), repair: true, needsUpdate: true,
		},
		"a removed account does not return by its old name": {
			writes: []write{
				lite("template: {spec: {containers: [{name: app}], serviceAccountName: old}}"),
				{"defaults", false, "template: {spec: {containers: [{name: app}], serviceAccountName: old, serviceAccount: old}}"},
			},
			file: "template: {spec: {containers: [{name: app}]}}", needsUpdate: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := Merge(deployment(t, c.file).Object, after(t, c.writes), c.repair)
			expect(t, result.Object, cmp.Or(c.want, c.file))
			if result.NeedsUpdate != c.needsUpdate {
				t.Errorf("NeedsUpdate is %t, want %t", result.NeedsUpdate, c.needsUpdate)
			}
		})
	}
}

func TestYield(t *testing.T) {
	scaled := []write{lite("replicas: 1"), {"kube-controller-manager", false, "replicas: 4"}}
	filledBy := func(manager string) []write {
		return []write{lite(container("image: ''")), {manager, false, container("image: app")}}
	}
	for name, c := range map[string]struct {
		writes             []write
		autoscaled         bool
		ignore, file, want string
	}{
		"replicas with no autoscaler":   {writes: scaled, file: "replicas: 1", want: "replicas: 1"},
		"replicas that one has scaled":  {writes: scaled, autoscaled: true, file: "replicas: 1", want: ""},
		"replicas that it has not":      {writes: scaled[:1], autoscaled: true, file: "replicas: 2", want: "replicas: 2"},
		"replicas that left the file":   {writes: []write{lite("replicas: 3")}, autoscaled: true, file: "", want: "replicas: 3"},
		"zero replicas":                 {writes: scaled, autoscaled: true, file: "replicas: 0", want: "replicas: 0"},
		"a string a controller has set": {writes: filledBy("operator"), file: container("image: ''"), want: container("")},
		"one that a person has":         {writes: filledBy("kubectl-edit"), file: container("image: ''"), want: container("image: ''")},
		"an ignored field keeps its value": {
			writes: []write{lite(container("image: old"))}, ignore: "spec.template.spec.containers[name=app].image",
			file: container("image: new"), want: container("image: old"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			file := deployment(t, c.file)
			file.SetAnnotations(map[string]string{"lite.internal/ignore-fields": c.ignore})
			Yield(file.Object, after(t, c.writes), Situation{Autoscaled: c.autoscaled})
			expect(t, file.Object, c.want)
		})
	}
}

func TestResetDropsOnlyWhatContradictsTheFile(t *testing.T) {
	const defaulted = "replicas: 1, paused: true, strategy: {rollingUpdate: {maxSurge: 1}}"
	live := after(t, []write{lite("replicas: 1"), {"defaults", false, defaulted}})
	result := Merge(deployment(t, "replicas: 1, strategy: {type: Recreate}").Object, live, false)
	for _, field := range []string{"spec", "spec.replicas", "metadata.labels"} {
		if result.Reset(field) {
			t.Errorf("a refusal of %s changed the object", field)
		}
	}
	if !result.Reset("spec.strategy.rollingUpdate") {
		t.Error("the earlier default was not dropped")
	}
	expect(t, result.Object, "replicas: 1, paused: true, strategy: {type: Recreate}")
}
