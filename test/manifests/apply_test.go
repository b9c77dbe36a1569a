package manifests

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/test/harness"
)

func TestFirstPassAndRestart(t *testing.T) {
	t.Parallel()
	windows := func(a, b string) string {
		return strings.ReplaceAll(configMap(a, "é")+configMap(b, "é"), "\n", "\r\n")
	}
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows("wide1", "wide2"))
	if err != nil {
		t.Fatal(err)
	}
	c := start(t, files{
		"backwards.yaml": widget("w, namespace: shop", "size: 1") + widgetCRD(strings.Repeat("x", 600_000)) + namespace("shop"),
		"app.yaml": deployment("web") + secret("s", "hunter2") + object("v1", "Service", "web", "spec: {ports: [{port: 80}]}") +
			object("v1", "Pod", "p, namespace: shop", "spec: {containers: [{name: c, image: i}]}"),
		"roles.yaml": object("rbac.authorization.k8s.io/v1", "ClusterRole", "r, namespace: shop", "rules: []") +
			object("rbac.authorization.k8s.io/v1", "ClusterRole", "all",
				"rules: []\naggregationRule: {clusterRoleSelectors: [{matchLabels: "+
					"{rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}"),

		"a/ns.yaml": namespace("a"), "b/ns.yaml": namespace("b"),
		"x.1.yaml": configMap("x1", ""), "x.2.yaml": configMap("x2", ""), "My_App.YML": configMap("upper", ""),
		".x.yaml.swp": "{", "x.yaml~": "{", "#x.yaml#": "{", "README.md": "{",

		"comments.yaml": "# nothing\n---\n---\n",
		"list.json":     `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "listed"}}]}`,
		"anchors.yaml":  object("v1", "ConfigMap", "anchors, labels: &l {k: v}", "data: *l"),
		"notepad.yaml":  "\uFEFF" + windows("mark1", "mark2"),
		"wide.yaml":     powerShell,

		"built/kustomization.yaml": "namePrefix: built-\nresources: [cm.yaml]\n",
		"built/cm.yaml":            configMap("cm", ""),
	})

	// Ready means that all of it is there, so nothing here waits.
	if report := c.Status(t); report.State != status.Ready || report.Manifests.Applied != 21 || report.Manifests.Files != 14 {
		t.Fatalf("got %+v with %+v", report, report.Manifests)
	}
	c.exist("widget/shop/w", "pod/shop/p", "ns/a", "ns/b", "cm/x1", "cm/x2", "cm/upper", "cm/listed", "cm/built-cm", "crole/r")
	for name, want := range map[string]string{"anchors": "v", "mark1": "é", "mark2": "é", "wide1": "é", "wide2": "é"} {
		if got := field(c.get("cm/"+name), "data.k"); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	if got := field(c.get("crd/widgets.example.com"), "status.conditions"); !strings.Contains(got, "status:True type:Established") {
		t.Errorf("the large CRD has conditions %s", got)
	}
	if lines := strings.Count(c.Log(), "manifest"); lines != 1 {
		t.Errorf("a healthy start logs %d lines about manifests, want 1", lines)
	}

	// written returns the version of all that lite writes and no controller does.
	written := func(records int) map[string]string {
		versions := map[string]string{}
		harness.Eventually(t, "each file's record and event", func() error {
			events, err := c.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "source=lite-manifests"})
			if err == nil && len(events.Items) != records {
				return fmt.Errorf("there are %d events, want %d", len(events.Items), records)
			}
			return err
		})
		for _, kind := range []string{"cm", "secret", "ns", "svc", "crole", "crd", "widget"} {
			list, err := c.Dynamic.Resource(resources[kind]).List(t.Context(), metav1.ListOptions{})
			c.must(err)
			for _, item := range list.Items {
				if strings.Contains(field(&item, "metadata.managedFields"), "lite-manifests") &&
					!strings.Contains(item.GetName(), "sentinel") {
					versions[kind+"/"+item.GetName()] = item.GetResourceVersion()
				}
			}
		}
		return versions
	}
	harness.Eventually(t, "the aggregated role's rules", func() error {
		if rules := field(c.get("crole/all"), "rules"); !strings.Contains(rules, "pods") {
			return fmt.Errorf("they are %s", rules)
		}
		return nil
	})
	before := written(14)
	c.restart(func() { c.write(files{"x.1.yaml": "# Only a comment is new.\n" + configMap("x1", "")}) })
	c.write(files{"sentinel.yaml": configMap("sentinel", "")})
	if after := written(15); !maps.Equal(before, after) {
		t.Errorf("a restart wrote to the datastore:\nbefore %v\n after %v", before, after)
	}
	if n := c.metric(`lite_manifests_operations_total`); n != 1 {
		t.Errorf("%v operations since the restart, want only the sentinel's", n)
	}
	if n := c.metric(`apiserver_request_total\{.*resource="(deployments|widgets)".*subresource="",verb="APPLY"`); n != 0 {
		t.Errorf("%v unchanged objects were sent again", n)
	}
}

func TestChanges(t *testing.T) {
	t.Parallel()
	server := start(t, nil)

	t.Run("an edit sets and removes fields", func(t *testing.T) {
		c := server.in(t)
		c.write(files{"edit.yaml": object("v1", "ConfigMap", "edit", "data: {k: old, gone: x}")})
		c.await("cm/edit", "data.k", "old")
		c.write(files{"edit.yaml": configMap("edit", "new")})
		c.await("cm/edit", "data", "map[k:new]")
	})

	t.Run("a syntax error holds up only its file", func(t *testing.T) {
		c := server.in(t)
		c.write(files{"2.yaml": configMap("second", "old")})
		c.await("cm/second", "data.k", "old")
		c.write(files{
			"1.yaml": configMap("first", "new"), "2.yaml": configMap("second", "new") + "oops: a: b\n", "3.yaml": configMap("third", "new"),
		})
		c.await("cm/first", "data.k", "new")
		c.await("cm/third", "data.k", "new")
		c.awaitHeld("second FileUnreadable")
		c.await("cm/second", "data.k", "old")
		c.Lite(t, "status").Expect(t, 3, c.path("2.yaml")+":6: invalid YAML")
		c.write(files{"2.yaml": configMap("second", "new")})
		c.await("cm/second", "data.k", "new")
	})

	t.Run("misspelt fields are named", func(t *testing.T) {
		c := server.in(t)
		c.write(files{"typo.yaml": strings.Replace(deployment("typo"), "image:", "imge:", 1) + configMap("beside", "v")})
		c.awaitFile("typo.yaml", manifests.StateFailed,
			`typo.yaml:11: Deployment.apps/default/typo: spec.template.spec.containers[name="web"].imge: unknown field`)
		c.exist("cm/beside")
	})

	t.Run("an error is retried, and logged once", func(t *testing.T) {
		c := server.in(t)
		c.write(files{"port.yaml": object("v1", "Service", "s", "spec:\n  ports:\n  - name: http\n    port: 99999")})
		c.awaitFile("port.yaml", manifests.StateFailed, "port.yaml:8: Service/default/s: spec.ports[0].port: Invalid value: 99999")
		harness.Eventually(t, "retries", func() error {
			if n := c.metric(`apiserver_request_total\{code="422".*resource="services".*verb="APPLY"`); n < 4 {
				return fmt.Errorf("%v tries", n)
			}
			return nil
		})
		if n := strings.Count(c.Log(), "port.yaml:8"); n != 1 {
			t.Errorf("the error is logged %d times", n)
		}
	})

	t.Run("an object in two files is an error in both", func(t *testing.T) {
		c := server.in(t)
		c.write(files{"one.yaml": configMap("twice", "one")})
		c.await("cm/twice", "data.k", "one")
		c.write(files{"two.yaml": configMap("twice, namespace: default", "two")})
		c.awaitFile("one.yaml", manifests.StateFailed, c.path("two.yaml")+":2")
		c.awaitFile("two.yaml", manifests.StateFailed, c.path("one.yaml")+":2")
		c.await("cm/twice", "data.k", "one")
		c.remove("one.yaml")
		c.await("cm/twice", "data.k", "two")
	})

	t.Run("links and special files", func(t *testing.T) {
		c, outside := server.in(t), t.TempDir()
		c.must(os.Symlink("loop.yaml", c.path("loop.yaml")))
		c.must(syscall.Mkfifo(c.path("fifo.yaml"), 0o600))
		c.write(files{"huge.yaml": "x"})
		c.must(os.Truncate(c.path("huge.yaml"), 1<<30))
		for _, value := range []string{"a", "b"} {
			target := harness.WriteFile(t, filepath.Join(outside, value), configMap("linked", value))
			c.must(os.Chtimes(target, time.Unix(1, 0), time.Unix(1, 0)))
			c.must(os.Symlink(target, c.path(".link")))
			c.must(os.Rename(c.path(".link"), c.path("link.yaml")))
			c.await("cm/linked", "data.k", value)
		}
		c.awaitFile("loop.yaml", manifests.StateInvalid, "loop")
		c.awaitFile("fifo.yaml", manifests.StateInvalid, "not a regular file")
		c.awaitFile("huge.yaml", manifests.StateInvalid, "32 MiB")
	})

	t.Run("objects wait for a namespace and a CRD", func(t *testing.T) {
		c := server.in(t)
		c.write(files{"early.yaml": widget("w, namespace: late", "size: 1")})
		c.awaitFile("early.yaml", manifests.StateWaiting, "no kind Widget")
		c.Apply(t, widgetCRD(""))
		c.awaitFile("early.yaml", manifests.StateWaiting, "namespace late does not exist")
		c.Apply(t, namespace("late"))
		c.await("widget/late/w", "spec.size", "1")

		c.write(files{"early.yaml": widget("w, namespace: late", "colour: 2")})
		c.awaitFile("early.yaml", manifests.StateFailed, "spec.colour: unknown field")
		c.Apply(t, strings.Replace(widgetCRD(""), "size:", "colour: {type: integer}, size:", 1))
		c.await("widget/late/w", "spec", "map[colour:2]")
	})

	t.Run("immutable fields", func(t *testing.T) {
		c := server.in(t)
		const replace = ", annotations: {lite.internal/replace: 'true'}"
		c.write(files{"job.yaml": job("job", "", "one"), "claim.yaml": claim("claim"+replace, "ReadWriteOnce")})
		c.awaitFile("job.yaml", manifests.StateApplied)
		c.awaitFile("claim.yaml", manifests.StateApplied)
		first, volume := c.get("job/job").GetUID(), c.get("pvc/claim").GetUID()

		c.write(files{"job.yaml": job("job", "", "two"), "claim.yaml": claim("claim"+replace, "ReadWriteMany")})
		c.awaitFile("job.yaml", manifests.StateFailed, "job.yaml:6: Job.batch/default/job: spec.template: field is immutable",
			"lite.internal/replace")
		c.awaitFile("claim.yaml", manifests.StateFailed, "never replaces this kind")
		c.write(files{"job.yaml": job("job"+replace, "", "")})
		c.awaitFile("job.yaml", manifests.StateFailed, "image: Required value")
		if c.get("job/job").GetUID() != first || c.get("pvc/claim").GetUID() != volume {
			t.Fatal("an object was replaced without leave, or for an invalid successor")
		}

		c.write(files{"job.yaml": job("job"+replace, "", "two")})
		c.awaitFile("job.yaml", manifests.StateApplied)
		if second := c.get("job/job"); second.GetUID() == first || !strings.Contains(field(second, "spec.template"), "image:two") {
			t.Errorf("the Job was not replaced: %v", second)
		}
	})

	t.Run("touching one file costs one request", func(t *testing.T) {
		c := server.in(t)
		const applies = `apiserver_request_total\{.*resource="serviceaccounts".*verb="APPLY"`
		account := func(name, rest string) string { return object("v1", "ServiceAccount", name, rest) }
		c.write(files{"sa1.yaml": account("a", "") + account("b", ""), "sa2.yaml": account("c", "")})
		c.awaitFile("sa1.yaml", manifests.StateApplied)
		c.awaitFile("sa2.yaml", manifests.StateApplied)
		c.write(files{"sa1.yaml": account("a", "") + account("b", "automountServiceAccountToken: false") + configMap("done", "v")})
		c.await("cm/done", "data.k", "v")
		if n := c.metric(applies); n != 4 {
			t.Errorf("%v requests, want 3 to create and 1 to update", n)
		}
	})
}
