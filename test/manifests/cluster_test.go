// Package manifests tests the manifests directory through the built binary.
package manifests

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/test/harness"
)

// files maps paths to their content.
type files map[string]string

// cluster is a server and its first manifests directory.
type cluster struct {
	*harness.Server
	t     testing.TB
	dir   string
	flags []string
}

// start starts a server whose manifests directory holds initial. more are
// further directories.
func start(t testing.TB, initial files, more ...string) *cluster {
	t.Helper()
	c := prepare(t, initial, more...)
	c.boot()
	return c
}

func prepare(t testing.TB, initial files, more ...string) *cluster {
	t.Helper()
	base := t.TempDir()
	c := &cluster{Server: &harness.Server{Dir: datadir.Dir(filepath.Join(base, "data"))}, t: t, dir: filepath.Join(base, "m")}
	c.must(os.Mkdir(c.dir, 0o700))
	for _, dir := range append([]string{c.dir}, more...) {
		c.flags = append(c.flags, "--manifests-dir", dir)
	}
	c.write(initial)
	return c
}

func (c *cluster) boot() {
	c.t.Helper()
	c.Server = harness.StartIn(c.t, c.Dir, c.flags...)
}

// restart stops the server, calls meanwhile, and starts it again.
func (c *cluster) restart(meanwhile func()) {
	c.t.Helper()
	c.Stop(c.t)
	meanwhile()
	c.boot()
}

// in returns the cluster for use in a subtest.
func (c *cluster) in(t testing.TB) *cluster {
	sub := *c
	sub.t = t
	return &sub
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(c.dir, name)
}

func (c *cluster) write(all files) {
	c.t.Helper()
	for name, content := range all {
		harness.WriteFile(c.t, c.path(name), content)
	}
}

func (c *cluster) remove(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.must(os.RemoveAll(c.path(name)))
	}
}

var resources = map[string]schema.GroupVersionResource{
	"cm":      {Version: "v1", Resource: "configmaps"},
	"secret":  {Version: "v1", Resource: "secrets"},
	"ns":      {Version: "v1", Resource: "namespaces"},
	"sa":      {Version: "v1", Resource: "serviceaccounts"},
	"pv":      {Version: "v1", Resource: "persistentvolumes"},
	"sts":     {Group: "apps", Version: "v1", Resource: "statefulsets"},
	"pod":     {Version: "v1", Resource: "pods"},
	"pvc":     {Version: "v1", Resource: "persistentvolumeclaims"},
	"svc":     {Version: "v1", Resource: "services"},
	"event":   {Version: "v1", Resource: "events"},
	"deploy":  {Group: "apps", Version: "v1", Resource: "deployments"},
	"job":     {Group: "batch", Version: "v1", Resource: "jobs"},
	"crole":   {Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterroles"},
	"crd":     {Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
	"webhook": {Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingwebhookconfigurations"},
	"hc":      chart.Resource,
	"widget":  {Group: "example.com", Version: "v1", Resource: "widgets"},
}

// resource resolves "cm/name", in the default namespace, or "cm/namespace/name".
func (c *cluster) resource(ref string) (dynamic.ResourceInterface, string) {
	parts := strings.Split(ref, "/")
	namespace := "default"
	if slices.Contains([]string{"ns", "pv", "crole", "crd", "webhook"}, parts[0]) {
		namespace = ""
	} else if len(parts) == 3 {
		namespace = parts[1]
	}
	return c.Dynamic.Resource(resources[parts[0]]).Namespace(namespace), parts[len(parts)-1]
}

func (c *cluster) lookUp(ref string) (*unstructured.Unstructured, error) {
	resource, name := c.resource(ref)
	return resource.Get(c.t.Context(), name, metav1.GetOptions{})
}

// get fails the test unless the object exists now and is not being deleted.
func (c *cluster) get(ref string) *unstructured.Unstructured {
	c.t.Helper()
	object, err := c.lookUp(ref)
	c.must(err)
	if object.GetDeletionTimestamp() != nil {
		c.t.Fatalf("%s is being deleted", ref)
	}
	return object
}

func (c *cluster) exist(refs ...string) {
	c.t.Helper()
	for _, ref := range refs {
		c.get(ref)
	}
}

func (c *cluster) patch(ref, patch string) {
	c.t.Helper()
	resource, name := c.resource(ref)
	_, err := resource.Patch(c.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "rival"})
	c.must(err)
}

func (c *cluster) delete(ref string) {
	c.t.Helper()
	resource, name := c.resource(ref)
	c.must(resource.Delete(c.t.Context(), name, metav1.DeleteOptions{}))
}

func field(object *unstructured.Unstructured, path string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
	return fmt.Sprint(value)
}

// await waits until a field of an object has the wanted value.
func (c *cluster) await(ref, path, want string) {
	c.t.Helper()
	harness.Eventually(c.t, ref, func() error {
		object, err := c.lookUp(ref)
		if err == nil && field(object, path) != want {
			return fmt.Errorf("%s is %s, want %s", path, field(object, path), want)
		}
		return err
	})
}

func (c *cluster) awaitGone(refs ...string) {
	c.t.Helper()
	for _, ref := range refs {
		harness.Eventually(c.t, ref+" to go", func() error {
			if _, err := c.lookUp(ref); !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("it is still there"), err)
			}
			return nil
		})
	}
}

func (c *cluster) fetch(path string) []byte {
	c.t.Helper()
	body, err := c.Client.CoreV1().RESTClient().Verb(http.MethodGet).AbsPath(path).DoRaw(c.t.Context())
	c.must(err)
	return body
}

func (c *cluster) report() (report manifests.Report) {
	c.t.Helper()
	c.must(json.Unmarshal(c.fetch(manifests.ReportPath), &report))
	return report
}

// awaitFile waits until a file has a state, and errors that hold every phrase.
func (c *cluster) awaitFile(name string, state manifests.State, phrases ...string) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprintf("%s to be %s with %q", name, state, phrases), func() error {
		all := c.report().Files
		i := slices.IndexFunc(all, func(f manifests.File) bool { return f.Name() == c.path(name) })
		if i < 0 {
			return errors.New("it is not listed")
		}
		text := fmt.Sprint(all[i].Errors)
		if all[i].State != state || slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(text, p) }) {
			return fmt.Errorf("it is %s with %s", all[i].State, text)
		}
		return nil
	})
}

// awaitHeld waits until exactly the given "name Reason" pairs are held.
func (c *cluster) awaitHeld(want ...string) {
	c.t.Helper()
	slices.Sort(want)
	harness.Eventually(c.t, fmt.Sprintf("%q to be held", want), func() error {
		var got []string
		for _, held := range c.report().Held {
			got = append(got, held.Name+" "+string(held.Reason))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("held are %q", got)
		}
		return nil
	})
}

// awaitOutput waits until a verb's output holds every phrase.
func (c *cluster) awaitOutput(args string, phrases ...string) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprintf("%q in the output of %s", phrases, args), func() error {
		result := c.Lite(c.t, strings.Fields(args)...)
		if slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(result.Stdout, p) }) {
			return errors.New(result.String())
		}
		return nil
	})
}

// metric sums the samples whose name and labels match a regular expression.
func (c *cluster) metric(pattern string) (sum float64) {
	c.t.Helper()
	for _, match := range regexp.MustCompile(`(?m)^`+pattern+`.* (\S+)$`).FindAllSubmatch(c.fetch("/metrics"), -1) {
		value, err := strconv.ParseFloat(string(match[len(match)-1]), 64)
		c.must(err)
		sum += value
	}
	return sum
}

// object returns a YAML document. metadata continues the flow mapping that
// starts with the name.
func object(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s\n", apiVersion, kind, metadata, rest)
}

func configMap(metadata, value string) string {
	return object("v1", "ConfigMap", metadata, fmt.Sprintf("data: {k: %q}", value))
}

func namespace(metadata string) string { return object("v1", "Namespace", metadata, "") }

func secret(metadata, value string) string {
	return object("v1", "Secret", metadata, fmt.Sprintf("stringData: {password: %q}", value))
}

func claim(metadata, mode string) string {
	return object("v1", "PersistentVolumeClaim", metadata, "spec: {accessModes: ["+mode+"], resources: {requests: {storage: 1Gi}}}")
}

func deployment(metadata string) string {
	return object("apps/v1", "Deployment", metadata, `spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: web, resources: {limits: {cpu: 0.5}}}]`)
}

func widget(metadata, spec string) string {
	return object("example.com/v1", "Widget", metadata, "spec: {"+spec+"}")
}

func widgetCRD(description string) string {
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", `spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: "`+description+`"
        properties:
          spec:
            type: object
            properties: {size: {type: integer}}`)
}
