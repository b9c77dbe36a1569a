package manifests

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/util/jsonpath"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/test/harness"
)

// app is a Deployment. spec and container continue the mappings of those names.
func app(name, spec, container string) string {
	return object("apps/v1", "Deployment", name, fmt.Sprintf(`spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
      - {name: c, image: app, %[3]s}
  %[2]s`, strings.Split(name, ",")[0], spec, container))
}

func service(metadata, ports string) string {
	return object("v1", "Service", metadata, "spec: {selector: {app: a}, ports: "+ports+"}")
}

// elsewhere writes a file that is in no manifests directory.
func (c *cluster) elsewhere(name, content string) string {
	return harness.WriteFile(c.t, filepath.Join(c.t.TempDir(), name), content)
}

// shows waits until a JSONPath, as kubectl takes it, gives exactly this for an object.
func (c *cluster) shows(ref, path, want string) {
	c.t.Helper()
	template := jsonpath.New(ref).AllowMissingKeys(true)
	c.must(template.Parse(path))
	harness.Eventually(c.t, ref, func() error {
		var got strings.Builder
		object, err := c.lookUp(ref)
		if err == nil {
			object.SetManagedFields(nil)
			err = template.Execute(&got, object.Object)
		}
		if err == nil && got.String() != want {
			return fmt.Errorf("%s is %q, want %q", path, &got, want)
		}
		return err
	})
}

// change checks that `check` and `diff` accept a new version of a file, and that once it is applied there is no diff.
func (c *cluster) change(name, content string, inDiff ...string) {
	c.t.Helper()
	trial := c.elsewhere(name, content)
	harness.Lite(c.t, "manifests", "check", trial).Expect(c.t, 0)
	c.Lite(c.t, "manifests", "diff", trial).Expect(c.t, 0, inDiff...)
	c.write(files{name: content})
	c.sync()
	c.awaitFile(name, manifests.StateApplied)
	c.Lite(c.t, "manifests", "diff", c.path(name)).Expect(c.t, 0, "Nothing would change")
}

const container = "{.spec.template.spec.containers[0]"

func TestARemovedFieldGoes(t *testing.T) {
	t.Parallel()
	server := start(t, nil)
	const (
		before = `env: [{name: MODE, value: a}, {name: DEBUG, value: "1"}], securityContext: {privileged: true}`
		after  = `env: [{name: MODE, value: a}]`
	)
	for name, flags := range map[string]string{
		"client": "apply", "server": "apply --server-side", "tool": "apply --server-side --field-manager=ci", "created": "create",
	} {
		t.Run(name, func(t *testing.T) {
			c := server.in(t)
			c.Kubectl(t, append(strings.Fields(flags), "-f", c.elsewhere("a.yaml", app(name, "", before)))...)
			c.patch("deploy/"+name, `{"spec": {"template": {"metadata": {"annotations": {"injected": "yes"}}}}}`)
			c.change(name+".yaml", app(name, "", before), "adopt")
			c.change(name+".yaml", app(name, "", after), "-          privileged: true", "-        - name: DEBUG")
			c.shows("deploy/"+name, container+".env[*].name} "+container+".securityContext} {.spec.template.metadata.annotations.injected}",
				"MODE  yes")
		})
	}

	t.Run("what only kubectl applied", func(t *testing.T) {
		c := server.in(t)
		apply := func() { c.Kubectl(t, "apply", "-f", c.elsewhere("a.yaml", app("only", "", before))) }
		apply()
		c.Kubectl(t, "label", "deploy/only", "by=hand")
		c.change("only.yaml", app("only", "", after), "-          privileged: true")
		c.shows("deploy/only", container+".securityContext} {.metadata.labels.by}", " hand")
		apply()
		c.shows("deploy/only", container+".securityContext} {.metadata.labels.by}", " hand")
	})

	t.Run("what other verbs of kubectl lay down", func(t *testing.T) {
		c := server.in(t)
		old := c.elsewhere("a.yaml", app("saved", "", before))
		c.Kubectl(t, "create", "--save-config", "-f", old)
		c.change("saved.yaml", app("saved", "", after), "-          privileged: true")
		for _, args := range []string{"rollout undo deploy/saved --to-revision=1", "replace -f " + old} {
			c.shows("deploy/saved", "{.status.observedGeneration}", field(c.get("deploy/saved"), "metadata.generation"))
			c.Kubectl(t, strings.Fields(args)...)
			c.shows("deploy/saved", container+".env[*].name} "+container+".securityContext}", "MODE ")
		}
	})

	t.Run("a service account, which has two names", func(t *testing.T) {
		c := server.in(t)
		for _, step := range [][2]string{
			{"serviceAccountName: a", "a a"}, {"", " "}, {"serviceAccount: b", "b b"}, {"serviceAccount: c", "c c"}, {"", " "},
		} {
			c.change("account.yaml",
				strings.Replace(app("account", "", ""), "      containers:", "      "+step[0]+"\n      containers:", 1))
			c.shows("deploy/account", "{..serviceAccountName} {..serviceAccount}", step[1])
		}
	})

	t.Run("a key of stringData", func(t *testing.T) {
		c := server.in(t)
		c.Kubectl(t, "apply", "--server-side", "-f",
			c.elsewhere("a.yaml", object("v1", "Secret", "keys", "stringData: {password: x, old: x}")))
		c.change("keys.yaml", secret("keys", "x"))
		c.shows("secret/keys", "{.data}", `{"password":"eA=="}`)
	})

	t.Run("a Secret made by hand keeps its data", func(t *testing.T) {
		c := server.in(t)
		c.Kubectl(t, "create", "secret", "generic", "login", "--from-literal=password=x")
		c.change("login.yaml", object("v1", "Secret", "login, labels: {a: b}", ""))
		c.shows("secret/login", "{.data.password} {.metadata.labels.a}", "eA== b")
		c.Kubectl(t, "apply", "-f", c.elsewhere("a.yaml", secret("login", "y")))
		c.change("login.yaml", object("v1", "Secret", "login, labels: {a: c}", ""))
		c.shows("secret/login", "{.data.password} {.metadata.labels.a}", "eQ== c")
	})
}

func TestWhatKubectlAppliesIsApplied(t *testing.T) {
	t.Parallel()
	server := start(t, files{"crd.yaml": widgetCRD("")})

	t.Run("repeated keys", func(t *testing.T) {
		c := server.in(t)
		const lists = container + ".env[*].value} " + container + ".ports[*].name}"
		twice := func(second string) string {
			return app("twice", "", "env: [{name: TZ, value: UTC}, {name: TZ, value: "+second+"}], "+
				"ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80}]")
		}
		c.change("twice.yaml", twice("Oslo"), "create")
		c.shows("deploy/twice", lists, "UTC Oslo http metrics")
		c.change("twice.yaml", twice("Rome"), "+          value: Rome")
		c.shows("deploy/twice", lists, "UTC Rome http metrics")
		c.Kubectl(t, "patch", "deploy/twice", "--type=json", "-p",
			`[{"op": "replace", "path": "/spec/template/spec/containers/0/env/1/value", "value": "x"}]`)
		c.shows("deploy/twice", lists, "UTC Rome http metrics")
		c.change("twice.yaml", app("twice", "", "env: [{name: TZ, value: Rome}]"))
		c.shows("deploy/twice", lists, "Rome ")
		c.write(files{"twice.yaml": strings.Replace(twice("Rome"), "image:", "imagee: x, image:", 1)})
		c.awaitFile("twice.yaml", manifests.StateFailed, "imagee")
	})

	t.Run("defaults that no longer fit", func(t *testing.T) {
		c := server.in(t)
		set := func(strategy string) string {
			return strings.Replace(app("set", "updateStrategy: {"+strategy+"}", ""), "Deployment", "StatefulSet", 1)
		}
		pod := func(volume string) string {
			return strings.Replace(app("volume", "", ""), "      containers:", "      volumes: [{name: v"+volume+"}]\n      containers:", 1)
		}
		c.change("defaults.yaml", app("strategy", "", "")+set("")+pod(""))
		c.change("defaults.yaml", app("strategy", "strategy: {type: Recreate}", "")+set("type: OnDelete")+pod(", configMap: {name: x}"),
			"+    type: Recreate")
		c.shows("deploy/strategy", "{.spec.strategy}", `{"type":"Recreate"}`)
		c.shows("sts/set", "{.spec.updateStrategy}", `{"type":"OnDelete"}`)
		c.shows("deploy/volume", "{..volumes[0].emptyDir}{..volumes[0].configMap.name}", "x")
	})

	t.Run("odd characters, and a label twice", func(t *testing.T) {
		c := server.in(t)
		c.change("odd.yaml", configMap("odd, labels: {a: b, a: b}", "x\x7f\u0085y"))
		c.await("cm/odd", "data.k", "x\x7f\u0085y")
	})

	t.Run("empty values", func(t *testing.T) {
		c := server.in(t)
		c.change("null.yaml", widget("w", "size: 1"))
		c.change("null.yaml", widget("w", "size: null")+widget("new", "size: null"))
		c.shows("widget/w", "{.spec.size}", "")
	})
}

func TestAnEditedKeyIsRepaired(t *testing.T) {
	t.Parallel()
	c := start(t, files{"a.yaml": service("named", "[{name: http, port: 80, targetPort: 8080}]") + service("unnamed", "[{port: 80}]") +
		app("web", "", "ports: [{containerPort: 80}], env: [{name: A, value: a}], livenessProbe: {httpGet: {port: 80}}")})
	edit := func(ref, op, path, value string) {
		c.Kubectl(t, "patch", ref, "--type=json", "-p", fmt.Sprintf(`[{"op": %q, "path": %q, "value": %s}]`, op, path, value))
	}
	for _, name := range []string{"svc/named", "svc/unnamed"} {
		edit(name, "replace", "/spec/ports/0/port", "83")
		c.shows(name, "{.spec.ports[*].port}", "80")
	}
	const first = "/spec/template/spec/containers/0"
	edit("deploy/web", "add", first+"/env/-", `{"name": "ADDED", "value": "b"}`)
	edit("deploy/web", "replace", first+"/ports/0/containerPort", "83")
	c.shows("deploy/web", "{..containerPort} {..env[*].name}", "80 A ADDED")
	edit("deploy/web", "replace", first+"/env/0", `{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}`)
	c.shows("deploy/web", "{..env[*].value}{..valueFrom}", "a b")
	edit("deploy/web", "replace", first+"/livenessProbe", `{"tcpSocket": {"port": 80}}`)
	c.shows("deploy/web", "{..httpGet.port}{..tcpSocket}", "80")
	edit("deploy/web", "replace", first+"/name", `"renamed"`)
	c.shows("deploy/web", "{..containers[*].name}", "c")
	c.awaitFile("a.yaml", manifests.StateApplied)

	t.Log("also if the file has changed during a pause")
	c.change("b.yaml", app("paused", "", "ports: [{containerPort: 80}]"))
	c.Kubectl(t, "label", "deploy/paused", "lite.internal/paused=true")
	edit("deploy/paused", "replace", first+"/ports/0/containerPort", "81")
	c.write(files{"b.yaml": app("paused", "", "ports: [{containerPort: 80}], args: [new]")})
	c.sync()
	c.Kubectl(t, "label", "deploy/paused", "lite.internal/paused-")
	c.shows("deploy/paused", "{..containerPort} {..args[0]}", "80 new")
}

// sync returns once lite has dealt with everything that happened before, as it repairs in the order of events.
func (c *cluster) sync() {
	c.t.Helper()
	name := fmt.Sprint("sync-", syncs.Add(1))
	c.write(files{name + ".yaml": configMap(name, "v")})
	c.awaitFile(name+".yaml", manifests.StateApplied)
}

func TestWhatOthersFillInStays(t *testing.T) {
	t.Parallel()
	server := start(t, nil)

	t.Run("an injected CA", func(t *testing.T) {
		c := server.in(t)
		hook := func(timeout string) string {
			return object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "gauge", `webhooks:
- {name: gauge.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: `+timeout+`,
   clientConfig: {caBundle: Cg==, service: {name: gauge, namespace: default}}}`)
		}
		c.change("hook.yaml", hook("5"))
		for _, bundle := range []string{"YQ==", "Yg=="} {
			result := c.Lite(t, "kubectl", "patch", "validatingwebhookconfiguration/gauge", "--type=json",
				"-p", `[{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": "`+bundle+`"}]`)
			if result.Code != 0 || result.Stderr != "" {
				t.Errorf("injecting: %v", result)
			}
			c.sync()
			c.shows("webhook/gauge", "{..caBundle}", bundle)
		}
		c.change("hook.yaml", hook("6"))
		c.shows("webhook/gauge", "{..caBundle} {..timeoutSeconds}", "Yg== 6")
	})

	t.Run("an empty value", func(t *testing.T) {
		c := server.in(t)
		c.change("empty.yaml", secret("empty", ""))
		c.patch("secret/empty", `{"stringData": {"password": "x"}}`)
		c.sync()
		c.shows("secret/empty", "{.data.password}", "eA==")
	})

	t.Run("an autoscaler's replicas", func(t *testing.T) {
		c := server.in(t)
		scaler := object("autoscaling/v2", "HorizontalPodAutoscaler", "scaled",
			"spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}, minReplicas: 2, maxReplicas: 8}")
		c.change("scaled.yaml", app("scaled", "replicas: 4", ""))
		c.write(files{"scaled.yaml": app("scaled", "", "args: [new]") + scaler})
		c.shows("deploy/scaled", "{..args[0]} {.spec.replicas}", "new 4")

		c.write(files{"scaled.yaml": app("scaled", "replicas: 4", "") + scaler})
		c.shows("deploy/scaled", "{..args[0]} {.spec.replicas}", " 4")
		if result := c.Lite(t, "kubectl", "scale", "deploy/scaled", "--replicas=6"); result.Code != 0 || result.Stderr != "" {
			t.Errorf("scaling: %v", result)
		}
		c.shows("deploy/scaled", "{..args[0]} {.spec.replicas}", " 6")
		c.sync()
		c.shows("deploy/scaled", "{.spec.replicas}", "6")
		c.write(files{"scaled.yaml": app("scaled", "replicas: 4", "")})
		c.shows("deploy/scaled", "{.spec.replicas}", "4")
	})

	t.Run("fields that an annotation names", func(t *testing.T) {
		c := server.in(t)
		const name = `tuned, annotations: {lite.internal/ignore-fields: "spec.replicas, spec.template.spec.containers[name=c].image"}`
		c.change("tuned.yaml", app(name, "replicas: 2", "args: [a]"))
		for replicas := range 8 {
			c.patch("deploy/tuned", fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas))
		}
		c.Kubectl(t, "set", "image", "deploy/tuned", "c=other")
		c.change("tuned.yaml", app(name, "replicas: 2", "args: [b]"))
		c.shows("deploy/tuned", "{.spec.replicas} {..image} {..args[0]}", "7 other b")
	})

	t.Run("named fields that the file lacks", func(t *testing.T) {
		c := server.in(t)
		c.Kubectl(t, "apply", "-f", c.elsewhere("a.yaml", app("lacks, labels: {a: b}", "",
			"env: [{name: KEEP, value: a}, {name: GO, value: b}], securityContext: {privileged: true, runAsUser: 1}")))
		const first = "spec.template.spec.containers[name=c]"
		const name = `lacks, annotations: {lite.internal/ignore-fields: "metadata.labels ` + first +
			`.securityContext.privileged ` + first + `.env[name=KEEP]"}`
		for _, args := range []string{"args: [a]", "args: [b]"} {
			c.change("lacks.yaml", app(name, "", args))
			c.shows("deploy/lacks", container+".env[*].name} "+container+".securityContext} {.metadata.labels}",
				`KEEP {"privileged":true} {"a":"b","lite.internal/managed":"true"}`)
		}
	})
}
