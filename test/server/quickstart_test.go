package server

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	h "github.com/lite/lite/test/harness"
)

// TestQuickStart follows the README.
func TestQuickStart(t *testing.T) {
	s, ctx := h.Start(t), t.Context()
	s.Lite(t, "status", "--wait").Expect(t, 0, "ready")

	example := h.Must(os.ReadFile(filepath.Join(h.Root(), "manifests/examples/quickstart.yaml")))
	file := h.WriteFile(t, filepath.Join(s.Dir.Manifests(), "quickstart.yaml"), string(example))
	for _, want := range []string{
		"greeting.example.com/hello", "deployment.apps/web", "service/web",
		"replicaset.apps/web-", "pod/web-", "endpointslice.discovery.k8s.io/web-",
	} {
		s.KubectlShows(t, want, "-n", "demo", "get", "greetings,deployments,replicasets,pods,services,endpointslices", "-o", "name")
	}
	// With no node, this condition shows that the scheduler has tried.
	s.KubectlShows(t, "Unschedulable", "-n", "demo", "get", "pods", "-o", "jsonpath={..conditions[*].reason}")

	token := h.Must(s.Client.CoreV1().ServiceAccounts("demo").CreateToken(ctx, "default",
		&authenticationv1.TokenRequest{}, metav1.CreateOptions{}))
	_, err := kubernetes.NewForConfigOrDie(s.WithToken(token.Status.Token)).CoreV1().Pods("demo").List(ctx, metav1.ListOptions{})
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "system:serviceaccount:demo:default") {
		t.Errorf("a service account without a role lists pods: %v", err)
	}

	s.Lite(t, "manifests", "list").Expect(t, 0, "quickstart.yaml", "applied", "5/5")

	if err := os.Remove(file); err != nil {
		t.Fatal(err)
	}
	h.Eventually(t, "the quiet period to end", s.Gone("/apis/apps/v1/namespaces/demo/deployments/web"))
	h.Eventually(t, "all but the Namespace and the CRD to be pruned", func() error {
		left := s.Lite(t, "kubectl", "-n", "demo", "get", "greetings,deployments,replicasets,pods,services,endpointslices", "-o", "name")
		if left.Code != 0 || left.Stdout != "" {
			return fmt.Errorf("%v", left)
		}
		return nil
	})
	s.Lite(t, "manifests", "list").Expect(t, 0, "HELD BACK", "Namespace/demo", "greetings.example.com")
	s.Lite(t, "status").Expect(t, 0, "ready")
	s.Lite(t, "manifests", "prune", "--protected").Expect(t, 0, "Namespace/demo deleted")
	h.Eventually(t, "the namespace to go", s.Gone("/api/v1/namespaces/demo"))
}

func TestHealthyStartIsBrief(t *testing.T) {
	s := h.Start(t)
	last := "export KUBECONFIG=" + s.Dir.Kubeconfig() + "\n"
	h.Eventually(t, "the last line", s.LogHas(last))
	before, _, _ := strings.Cut(s.Log(), last)
	lines := strings.Split(strings.TrimSpace(before), "\n")
	if len(lines) > 12 || !strings.Contains(lines[len(lines)-1], "INF ready took=") {
		t.Errorf("want about ten lines that end with ready, got:\n%s", before)
	}
	s.Stop(t)
	if strings.Contains(s.Log(), " WRN ") || strings.Contains(s.Log(), " ERR ") {
		t.Errorf("a healthy start and stop warns")
	}
}
