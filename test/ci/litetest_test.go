package ci

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/litetest"
	h "github.com/lite/lite/test/harness"
)

func TestLitetest(t *testing.T) {
	binary, tmp := h.Binary(t), t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("LITE_BINARY", "")
	t.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Run("from PATH", func(t *testing.T) {
		client := kubernetes.NewForConfigOrDie(litetest.Start(t, litetest.WithManifests("../../manifests/examples"),
			litetest.WithFlags("--node=none")))
		h.Must(client.CoreV1().Pods("default").Create(t.Context(), h.Pod("at-once"), metav1.CreateOptions{}))
		h.Must(client.AppsV1().Deployments("demo").Get(t.Context(), "web", metav1.GetOptions{}))
		if nodes := h.Must(client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})).Items; len(nodes) != 0 {
			t.Errorf("nodes: %v", nodes)
		}
	})
	expectEmpty(t, tmp)
}

const childVar = "LITETEST_CHILD_FLAG"

// child runs the calling test again, where it starts a cluster with the flag and waits.
func child(t *testing.T, flag string) (cmd *exec.Cmd, tmp string) {
	if flag := os.Getenv(childVar); flag != "" {
		fmt.Println("serving at", litetest.Start(t, litetest.WithFlags(flag)).Host)
		time.Sleep(h.Patience)
		t.Fatal("nobody killed this process")
	}
	cmd, tmp = exec.Command(h.Must(os.Executable()), "-test.run=^"+t.Name()+"$"), t.TempDir()
	cmd.Env = append(os.Environ(), childVar+"="+flag, "TMPDIR="+tmp, "LITE_BINARY="+h.Binary(t))
	return cmd, tmp
}

func TestLitetestOutlivesNoKilledTest(t *testing.T) {
	// At this level lite logs as it stops, into a pipe that nobody reads.
	cmd, tmp := child(t, "--log-level=info")
	s := h.Launch(t, "", cmd)
	h.Eventually(t, "the cluster", s.LogHas("serving at"))
	if empty(tmp)() == nil {
		t.Fatal("the cluster is not where the test looks")
	}
	s.Kill()
	// lite removes its directory last of all.
	h.Eventually(t, "the cluster to go", empty(tmp))
}

func TestLitetestShowsWhyItFailed(t *testing.T) {
	cmd, tmp := child(t, "--node=real")
	h.Run(t, cmd).Expect(t, 1, "the cluster did not start", `"real" is not one of`)
	expectEmpty(t, tmp)
}

func TestLitetestDoesNotLinkKubernetes(t *testing.T) {
	deps := h.Run(t, exec.Command("go", "list", "-deps", "../../pkg/litetest")).Expect(t, 0, "k8s.io/client-go/rest").Stdout
	if strings.Contains(deps, "k8s.io/kubernetes") || strings.Contains(deps, "k8s.io/apiserver") {
		t.Errorf("litetest imports:\n%s", deps)
	}
}
