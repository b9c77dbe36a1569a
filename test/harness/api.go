package harness

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Must returns value, or panics with err: the test fails at the caller's line.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Gone returns a check for Eventually that passes once the API path is not found.
func (s *Server) Gone(path string) func() error {
	return func() error {
		var code int
		s.Client.Discovery().RESTClient().Get().AbsPath(path).Do(context.Background()).StatusCode(&code)
		if code != 404 {
			return fmt.Errorf("GET %s gives %d", path, code)
		}
		return nil
	}
}

// KubectlShows waits until the output of a kubectl command holds the phrase.
func (s *Server) KubectlShows(t testing.TB, phrase string, args ...string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%q from kubectl %v", phrase, args), func() error {
		if r := s.Lite(t, append([]string{"kubectl"}, args...)...); !strings.Contains(r.Stdout+r.Stderr, phrase) {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
}

// Metric adds up the series whose name and labels start with a match of pattern.
func (s *Server) Metric(t testing.TB, pattern string) (sum float64) {
	t.Helper()
	text := Must(s.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context()))
	matches := regexp.MustCompile(`(?m)^`+pattern+`(?:\W.*)? (\S+)$`).FindAllSubmatch(text, -1)
	if len(matches) == 0 {
		t.Fatalf("there is no metric %s", pattern)
	}
	for _, match := range matches {
		sum += Must(strconv.ParseFloat(string(match[len(match)-1]), 64))
	}
	return sum
}

// WhoAmI returns the name that the API knows a client by, or else the error's text.
func WhoAmI(t testing.TB, config *rest.Config) string {
	review, err := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().Create(t.Context(),
		&authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return err.Error()
	}
	return review.Status.UserInfo.Username
}

// WithToken returns a client configuration whose only credential is the token.
func (s *Server) WithToken(token string) *rest.Config {
	config := rest.AnonymousClientConfig(s.REST)
	config.BearerToken = token
	return config
}

// Pod is the smallest valid pod.
func Pod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.invalid/app"}}},
	}
}

// CRD is the YAML of a namespaced kind in example.com/v1 that takes any fields.
func CRD(kind string) string {
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, kind, strings.ToLower(kind))
}

// Webhook is the YAML of a fail-closed validating webhook, served by a test
// server, on creating a core resource.
func Webhook(server *httptest.Server, resource string) string {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    clientConfig: {url: %q, caBundle: %s}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [%[1]s]}]
`, resource, server.URL, base64.StdEncoding.EncodeToString(ca))
}

// LogHas returns a check for Eventually that passes once the server has printed the phrase.
func (s *Server) LogHas(phrase string) func() error {
	return func() error {
		if !strings.Contains(s.Log(), phrase) {
			return fmt.Errorf("no %q in the log", phrase)
		}
		return nil
	}
}
