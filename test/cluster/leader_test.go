package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
)

func TestAServerIsItselfAfterARenewal(t *testing.T) {
	t.Parallel()
	flags := stores.Etcd(t, stores.Options{}).Start().With(quickly...)
	s := h.Start(t, flags...)
	write := func(name string) string {
		return h.WriteFile(t, filepath.Join(s.Dir.Manifests(), name+".yaml"),
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}}")
	}
	write("kept")
	dropped := write("dropped")
	s.KubectlShows(t, "configmap/dropped\nconfigmap/kept", "get", "configmaps", "-o", "name")
	s.Lite(t, "certificate", "rotate").Expect(t, 0)
	s.Stop(t)
	if err := os.Remove(dropped); err != nil {
		t.Fatal(err)
	}
	s = h.StartIn(t, s.Dir, flags...)
	if list := s.Lite(t, "manifests", "list"); strings.Contains(list.Stdout, "another server") {
		t.Fatalf("it takes its objects for another's: %v", list)
	}
	h.Eventually(t, "its own to be pruned", s.Gone("/api/v1/namespaces/default/configmaps/dropped"))
}

func TestALeaderWhoseControllersCannotStartGivesUpTheLease(t *testing.T) {
	t.Parallel()
	api := h.Start(t, "--role=api")
	api.Kubectl(t, "delete", "clusterrolebinding", "system:kube-controller-manager")
	s := launch(t, append([]string{"--role=controllers", "--kubeconfig=" + api.Dir.Kubeconfig()}, quickly...)...)
	holder := []string{"-n", "kube-system", "get", "lease", "kube-controller-manager", "-o", "jsonpath=<{.spec.holderIdentity}>"}
	api.KubectlShows(t, h.Must(os.Hostname())+"_", holder...)
	h.Eventually(t, "the lead to be given up", s.LogHas("giving up the lead"))
	api.KubectlShows(t, "<>", holder...)

	api.Kubectl(t, "create", "clusterrolebinding", "mended", "--clusterrole=system:kube-controller-manager",
		"--user=system:kube-controller-manager")
	s.WaitReady(t)
}

func TestTheRoleControllersStandsByForAStockScheduler(t *testing.T) {
	t.Parallel()
	api := h.Start(t, "--role=api")
	lease := func(holder string) {
		api.Apply(t, fmt.Sprintf(
			`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: kube-scheduler, namespace: kube-system},
  spec: {holderIdentity: %q, leaseDurationSeconds: 1000}}`, holder))
	}
	lease("stock")
	s := h.Start(t, append([]string{"--role=controllers", "--kubeconfig=" + api.Dir.Kubeconfig()}, quickly...)...)
	awaitControllers(t, api, "web")
	s.Lite(t, "status").Expect(t, 0, "the scheduler stands by, as stock")
	verdict := []string{"get", "pods", "-o", "jsonpath={..reason}"}
	if got := api.Kubectl(t, verdict...); got != "" {
		t.Errorf("it has tried to schedule: %s", got)
	}
	lease("")
	api.KubectlShows(t, "Unschedulable", verdict...)
}
