package manifests

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/test/harness"
)

// shop calls a method of every sort of value that a template has, as the linker must keep those.
var shop = files{
	"values.yaml":        "greeting: hello\ntype: Opaque\n",
	"values.schema.json": `{"properties": {"greeting": {"type": "string"}}}`,
	"conf/a.txt":         "one\ntwo",
	"crds/crd.yaml":      widgetCRD("from the chart"),
	"templates/config.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  greeting: {{ required "it needs a greeting" .Values.greeting | quote }}
  version: {{ .Chart.Version }}
  random: {{ randAlphaNum 12 | quote }}
  methods: >-
    {{ .Files.Lines "conf/a.txt" | len }} {{ (.Files.Glob "conf/*").AsConfig | sha1sum | len }} {{ .Files.Get "conf/a.txt" | len }}
    {{ .Capabilities.APIVersions.Has "apps/v1" }} {{ .Capabilities.KubeVersion.GitVersion | hasPrefix "v1." }}
    {{ (semver "1.2.3").IncMinor.String }} {{ ((toDate "2006" "2020").AddDate 1 0 0).Weekday.String }} {{ .Values.AsMap.type }}
    {{ (lookup "v1" "Namespace" "" "kube-system").kind }}
`,
	"templates/rest.yaml": claim("data", "ReadWriteOnce") + widget("w", "") +
		"---\napiVersion: v1\nkind: Secret\nmetadata: {name: immutable}\ntype: {{ .Values.type }}\nstringData: {a: {{ .Values.greeting }}}\n",
	// No node runs this, so the upgrade stays pending.
	"templates/hook.yaml": `{{ if .Values.hang }}
apiVersion: v1
kind: Pod
metadata: {name: hook, annotations: {helm.sh/hook: post-upgrade}}
spec: {containers: [{name: c, image: none}]}
{{ end }}`,
}

// revisions lists the states of a release's revisions, as Helm stores them.
func (c *cluster) revisions(namespace, name string) string {
	c.t.Helper()
	list, err := c.Client.CoreV1().Secrets(namespace).List(c.t.Context(), metav1.ListOptions{LabelSelector: "owner=helm,name=" + name})
	c.must(err)
	var all []string
	for _, item := range list.Items {
		all = append(all, fmt.Sprintf("%2s %s", item.Labels["version"], item.Labels["status"]))
	}
	slices.Sort(all)
	return strings.Join(strings.Fields(strings.Join(all, ", ")), " ")
}

func (c *cluster) awaitRevisions(name, suffix string) {
	c.t.Helper()
	harness.Eventually(c.t, "the revisions "+suffix, func() error {
		if got := c.revisions("default", name); !strings.HasSuffix(got, suffix) {
			return fmt.Errorf("they are %s", got)
		}
		return nil
	})
}

func TestAnArchiveIsInstalledUpgradedAndRemoved(t *testing.T) {
	t.Parallel()
	c := start(t, files{"keep.yaml": configMap("keep", "1")})
	if crds := c.Kubectl(t, "get", "crd", "-o", "name"); crds != "" {
		t.Fatalf("a cluster with no chart has %s", crds)
	}
	c.write(files{"shop-1.0.0.tgz": harness.Chart("shop", "1.0.0", shop)})
	c.awaitFile("shop-1.0.0.tgz", manifests.StateApplied)
	c.await("cm/shop", "data.methods", "2 40 7 true true 1.3.0 Friday Opaque Namespace")
	c.exist("widget/w")
	claim, random := c.get("pvc/data").GetUID(), field(c.get("cm/shop"), "data.random")

	c.restart(func() {})
	c.awaitFile("shop-1.0.0.tgz", manifests.StateApplied)
	if got := c.revisions("default", "shop"); got != "1 deployed" || field(c.get("cm/shop"), "data.random") != random {
		t.Fatalf("a restart has changed the release: %s", got)
	}

	c.delete("widget/w")
	c.delete("cm/shop")
	c.await("cm/shop", "data.random", random)
	c.await("widget/w", "metadata.name", "w")
	c.awaitRevisions("shop", "1 deployed")

	values := harness.WriteFile(t, t.TempDir()+"/shop.values.yaml", "greeting: hi\n")
	diff := c.Lite(t, "manifests", "diff", values).Expect(t, 0, "# update ConfigMap/default/shop", "+  greeting: hi", "[redacted] (changed)")
	if strings.Contains(diff.Stdout, "a: hi") {
		t.Errorf("the diff shows a Secret:\n%s", diff.Stdout)
	}
	c.write(files{"shop.values.yaml": "greeting: hi\n"})
	c.await("cm/shop", "data.greeting", "hi")

	harness.Lite(t, "manifests", "check", harness.WriteFile(t, t.TempDir()+"/a.yaml", helmChart("a", shop, "  set: {greeting: 1}"))).
		Expect(t, 1, "want string")
	c.write(files{"shop.values.yaml": "greeting: ''\n"})
	c.awaitFile("shop-1.0.0.tgz", manifests.StateFailed, "shop/templates/config.yaml:5", "it needs a greeting")
	c.Lite(t, "status").Expect(t, 3, "shop-1.0.0.tgz", "it needs a greeting")
	harness.Lite(t, "manifests", "check", c.dir).Expect(t, 1, "shop/templates/config.yaml:5")

	c.write(files{"shop.values.yaml": "greeting: half\ntype: example.com/other\n"})
	c.awaitFile("shop-1.0.0.tgz", manifests.StateFailed, "immutable", "the last good release is back")
	c.await("cm/shop", "data.greeting", "hi")

	c.write(files{"shop.values.yaml": "hang: true\n"})
	c.await("pod/hook", "metadata.name", "hook")
	c.awaitRevisions("shop", "pending-upgrade")
	c.Kill()
	c.remove("shop-1.0.0.tgz", "shop.values.yaml")
	c.write(files{"shop-1.1.0.tgz": harness.Chart("shop", "1.1.0", shop)})
	c.boot()
	c.await("cm/shop", "data.version", "1.1.0")
	c.awaitFile("shop-1.1.0.tgz", manifests.StateApplied)
	if got := c.revisions("default", "shop"); strings.Contains(got, "pending") || strings.Count(got, ",") != 4 {
		t.Errorf("want five revisions, and none pending: %s", got)
	}
	c.awaitOutput("manifests list", "default/shop", "shop 1.1.0")

	whole := harness.Chart("shop", "1.1.0", shop)
	c.write(files{"shop-1.1.0.tgz": whole[:len(whole)-4]})
	c.awaitHeld("shop FileUnreadable")
	c.remove("shop-1.1.0.tgz")
	c.awaitHeld()
	c.Lite(t, "manifests", "prune").Expect(t, 0)
	c.awaitGone("hc/kube-system/shop", "cm/shop", "widget/w")
	if kept := c.get("pvc/data"); kept.GetUID() != claim || kept.GetDeletionTimestamp() != nil || c.revisions("default", "shop") != "" {
		t.Error("the claim must stay, and the release go")
	}
}

func TestAFolderThatWasPlainManifestsKeepsItsObjects(t *testing.T) {
	t.Parallel()
	c := start(t, files{"app/templates/a.yaml": configMap("a", "1"), "app/extra.yaml": configMap("extra", "1")})
	a, extra := c.get("cm/a").GetUID(), c.get("cm/extra").GetUID()
	c.restart(func() { c.write(files{"app/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n"}) })
	c.awaitFile("app/Chart.yaml", manifests.StateApplied)
	c.Lite(t, "manifests", "prune").Expect(t, 0)
	if c.get("cm/a").GetUID() != a || c.get("cm/extra").GetUID() != extra || c.revisions("default", "app") != "1 deployed" {
		t.Fatal("the chart has not taken the objects over")
	}
	c.write(files{"app/templates/b.yaml": configMap("b", "1")})
	c.await("cm/b", "metadata.name", "b")
}

func helmChart(metadata string, templates files, spec string) string {
	content := base64.StdEncoding.EncodeToString([]byte(harness.Chart("inline", "1.0.0", templates)))
	return object("helm.cattle.io/v1", "HelmChart", metadata, "spec:\n  chartContent: "+content+"\n"+spec)
}

func TestHelmCharts(t *testing.T) {
	t.Parallel()
	echo := files{"templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\ndata: {all: {{ toJson .Values | quote }}}\n"}
	c := start(t, files{
		"echo.yaml": helmChart("echo", echo, "  valuesContent: '{a: 1, b: 1, c: 1}'\n  set: {count: 1000000, enabled: true, list: 'x,y'}\n"+
			"  valuesSecrets: [{name: values, keys: [v]}]\n"),
		"away.yaml": object("helm.cattle.io/v1", "HelmChart", "away", "spec: {repo: 'http://127.0.0.1:1', chart: away}\n"),
	})
	const set = `"count":1000000,"enabled":true,"list":"x,y"}`

	t.Run("values apply in their order", func(t *testing.T) {
		c := c.in(t)
		c.awaitFile("away.yaml", manifests.StateFailed, "connection refused")
		c.awaitFile("echo.yaml", manifests.StateFailed, "the Secret default/values is missing")
		c.Apply(t, object("v1", "Secret", "values", "stringData: {v: '{b: 2, c: 2}'}\n"))
		c.await("cm/echo", "data.all", `{"a":1,"b":2,"c":2,`+set)
		c.Apply(t, object("helm.cattle.io/v1", "HelmChartConfig", "echo", "spec: {values: {c: 3}}\n"))
		c.await("cm/echo", "data.all", `{"a":1,"b":2,"c":3,`+set)
		c.Apply(t, object("v1", "Secret", "values", "stringData: {v: '{b: 4}'}\n"))
		c.await("cm/echo", "data.all", `{"a":1,"b":4,"c":3,`+set)
	})

	t.Run("another's release is taken over only on request", func(t *testing.T) {
		c := c.in(t)
		c.Apply(t, helmChart("hand", echo, ""))
		c.await("hc/hand", "status.revision", "1")
		c.Kubectl(t, "annotate", "helmchart/hand", "helmcharts.helm.cattle.io/unmanaged=true")
		c.Kubectl(t, "delete", "helmchart/hand")
		c.Kubectl(t, "label", "secret", "-l", "name=hand", "lite.internal/helmchart-", "lite.internal/source-", "lite.internal/inputs-")
		c.write(files{"hand.yaml": helmChart("hand", echo, "  set: {a: 1}\n")})
		c.awaitFile("hand.yaml", manifests.StateFailed, "that lite did not install")
		c.write(files{"hand.yaml": helmChart("hand", echo, "  set: {a: 1}\n  takeOwnership: true\n")})
		c.await("cm/hand", "data.all", `{"a":1}`)
	})

	t.Run("a chart has its author's rights", func(t *testing.T) {
		c := c.in(t)
		c.Kubectl(t, "create", "role", "charts", "--verb=*", "--resource=helmcharts,helmchartconfigs,configmaps,secrets")
		c.Kubectl(t, "create", "rolebinding", "charts", "--role=charts", "--user=ann")
		harness.Eventually(t, "ann's rights", func() error {
			review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{
					User: "ann", ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: "default", Verb: "get", Resource: "secrets"},
				},
			}, metav1.CreateOptions{})
			if err == nil && !review.Status.Allowed {
				return errors.New("the authorizer has not seen them")
			}
			return err
		})
		asAnn := func(yaml string) {
			c.Kubectl(t, "--as=ann", "apply", "-f", harness.WriteFile(t, t.TempDir()+"/a.yaml", yaml))
		}
		wide := maps.Clone(echo)
		wide["templates/b.yaml"] = "{{ if .Values.wide }}\n" + object("rbac.authorization.k8s.io/v1", "ClusterRole", "wide", "") + "{{ end }}"
		asAnn(helmChart("own", wide, ""))
		c.await("cm/own", "data.all", "{}")
		asAnn(helmChart("own, annotations: {lite.internal/author: administrator}", wide, "  set: {wide: true}\n"))
		c.awaitOutput("manifests list", "default/own: ", `User "ann" cannot get resource "clusterroles"`)

		c.write(files{"admins.yaml": helmChart("admins", wide, "")})
		c.awaitFile("admins.yaml", manifests.StateApplied)
		asAnn(object("helm.cattle.io/v1", "HelmChartConfig", "admins", "spec: {values: {wide: true}}\n"))
		c.awaitFile("admins.yaml", manifests.StateFailed, `User "ann" cannot`)

		// The manifests undo one half of this change, which must not make the other half an administrator's.
		c.write(files{"mixed.yaml": helmChart("mixed", wide, "  timeout: 5m\n")})
		c.awaitFile("mixed.yaml", manifests.StateApplied)
		c.Kubectl(t, "--as=ann", "patch", "helmchart/mixed", "--type=merge", "-p", `{"spec": {"timeout": "6m", "set": {"wide": true}}}`)
		c.await("hc/mixed", "spec.timeout", "5m")
		c.Kubectl(t, "--as=ann", "annotate", "--overwrite", "helmchart/mixed", "lite.internal/author=accept")
		if by := c.get("hc/mixed").GetAnnotations()["lite.internal/author"]; !strings.Contains(by, `"ann"`) {
			t.Fatalf("the author is %s", by)
		}
		c.awaitFile("mixed.yaml", manifests.StateFailed, `User "ann" cannot`)
		c.Kubectl(t, "annotate", "--overwrite", "helmchart/mixed", "lite.internal/author=accept")
		c.awaitFile("mixed.yaml", manifests.StateApplied)

		// A revision says what a rollback creates and an uninstall deletes.
		c.write(files{"record.yaml": helmChart("record", echo, "")})
		c.awaitFile("record.yaml", manifests.StateApplied)
		const record = "secret/sh.helm.release.v1.record.v1"
		c.Kubectl(t, "--as=ann", "label", record, "edited=true")
		c.Kubectl(t, "--as=ann", "label", record, "lite.internal/untrusted-")
		c.write(files{"record.yaml": helmChart("record", echo, "  set: {a: 1}\n")})
		c.await("hc/record", "spec.set.a", "1")
		c.awaitFile("record.yaml", manifests.StateFailed, "not an administrator has written a revision")
		c.Kubectl(t, "label", "secrets", "-l", "owner=helm,name=record", "lite.internal/untrusted-")
		c.await("cm/record", "data.all", `{"a":1}`)

		path := harness.WriteFile(t, t.TempDir()+"/host.tgz", harness.Chart("host", "1.0.0", echo))
		asAnn(object("helm.cattle.io/v1", "HelmChart", "host", "spec: {chart: "+path+"}\n"))
		c.awaitOutput("manifests list", "only an administrator's HelmChart may name a file")
	})

	t.Run("a runaway template harms only itself", func(t *testing.T) {
		c := c.in(t)
		c.write(files{"runaway.yaml": helmChart("runaway", files{"templates/a.yaml": `{{ repeat 2000000000 "x" }}`}, "  backOffLimit: 0\n")})
		c.awaitFile("runaway.yaml", manifests.StateFailed, "MiB of memory", "not tried again")
	})
}
