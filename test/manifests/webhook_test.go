package manifests

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/controllers/manifests"
)

// webhook returns the configuration of a webhook for Secrets and ConfigMaps. It
// fails while it is not up, and refuses a Secret named "leaky" by quoting it.
func webhook(t *testing.T, up *atomic.Bool) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var (
			review admissionv1.AdmissionReview
			object corev1.Secret
		)
		if !up.Load() || json.NewDecoder(r.Body).Decode(&review) != nil {
			http.Error(w, "down", http.StatusBadGateway)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: review.Request.Name != "leaky"}
		if !review.Response.Allowed && json.Unmarshal(review.Request.Object.Raw, &object) == nil {
			quote := "weak: " + string(object.Data["password"]) + " " + base64.StdEncoding.EncodeToString(object.Data["password"])
			review.Response.Result, review.Response.Warnings = &metav1.Status{Message: quote}, []string{quote}
		}
		if err := json.NewEncoder(w).Encode(review); err != nil {
			t.Log(err)
		}
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "guard", `webhooks:
- name: guard.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "`+server.URL+`", caBundle: `+base64.StdEncoding.EncodeToString(ca)+`}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets, configmaps]}]`)
}

func TestWebhookWithoutBackend(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	c := start(t, files{"a.yaml": webhook(t, &up), "b.yaml": configMap("before", "v")})
	c.exist("cm/before", "webhook/guard")

	// It blocks lite's own records too.
	c.restart(func() { c.write(files{"c.yaml": secret("blocked", "v") + deployment("web")}) })
	c.Lite(t, "status").Expect(t, 3, `c.yaml:2: Secret/default/blocked`, `"guard.example.com"`)
	c.exist("deploy/web")
	c.remove("a.yaml")
	c.awaitGone("webhook/guard")
	c.awaitFile("c.yaml", manifests.StateApplied)
	c.awaitOutput("status", "State:        ready")
}

func TestSecretValuesAreNeverShown(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	up.Store(true)
	c := prepare(t, files{"hook.yaml": webhook(t, &up), "good.yaml": secret("good", "hunter2-old")})
	c.flags = append(c.flags, "--log-level=debug")
	c.boot()
	c.restart(func() {
		c.write(files{
			"leaky.yaml": secret("leaky", "hunter2"),
			"type.yaml":  object("v1", "Secret", "type", "immutable: hunter2\nstringData: {password: hunter2}"),
			"typo.yaml":  object("v1", "Secret", "typo", "stringdata: {password: hunter2}"),
			"docker.yaml": object("v1", "Secret", "docker",
				"type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: hunter2}"),
			"syntax.yaml": object("v1", "Secret", "syntax", "stringData: {password: *hunter2}"),
		})
	})
	c.awaitFile("leaky.yaml", manifests.StateFailed, "weak: [redacted] [redacted]")
	c.awaitFile("typo.yaml", manifests.StateFailed, "stringdata: unknown field")
	c.awaitOutput("kubectl -n kube-system get events", "leaky.yaml", "type.yaml", "typo.yaml", "docker.yaml", "syntax.yaml")
	trial := t.TempDir() + "/good.yaml"
	c.write(files{trial: secret("good", "hunter2-new") + secret("fresh, namespace: new", "hunter2") + namespace("new")})

	var own []string
	for line := range strings.Lines(c.Log()) {
		// Upstream's debug output has the webhook's answer as it came.
		if !strings.Contains(line, "DBG rejected by webhook") {
			own = append(own, line)
		}
	}
	for name, output := range map[string]string{
		"the log": strings.Join(own, ""),
		"status":  c.Lite(t, "status", "-o", "json").Expect(t, 3).String(),
		"list":    c.Lite(t, "manifests", "list").Expect(t, 0).String(),
		"check":   c.Lite(t, "manifests", "check", c.dir).Expect(t, 1).String(),
		"diff":    c.Lite(t, "manifests", "diff").Expect(t, 1).String(),
		"trial diff": c.Lite(t, "manifests", "diff", trial).Expect(t, 0, "+  password: '[redacted] (changed)'",
			"create Secret/new/fresh").String(),
		"kubectl": c.Kubectl(t, "get", "events,configmaps", "-A", "-o", "yaml"),
	} {
		for _, value := range []string{"hunter2", "aHVudGVyM"} {
			if at := strings.Index(output, value); at >= 0 {
				t.Errorf("%s shows a secret: %s", name, output[max(0, at-300):at+len(value)])
			}
		}
	}
}
