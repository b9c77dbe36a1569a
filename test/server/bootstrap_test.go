package server

import (
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
)

func TestStartMendsBuiltInRoles(t *testing.T) {
	s := h.Start(t)
	all := []string{"get", "clusterroles,clusterrolebindings,roles,rolebindings,priorityclasses", "--all-namespaces", "-o", "name"}
	before := s.Lite(t, append([]string{"kubectl"}, all...)...).Expect(t, 0, "/cluster-admin",
		"/system-node-critical", "/system-cluster-critical").Stdout
	s.Kubectl(t, "delete", "clusterrole,clusterrolebinding", "system:controller:job-controller")
	s.Kubectl(t, "delete", "role,rolebinding", "system:controller:token-cleaner", "--namespace=kube-system")
	s.Kubectl(t, "patch", "clusterrole", "system:heapster", "-p", `{"rules": []}`)
	s.Kubectl(t, "patch", "clusterrole", "system:kube-dns", "-p",
		`{"rules": [], "metadata": {"annotations": {"rbac.authorization.kubernetes.io/autoupdate": "false"}}}`)
	s.Stop(t)

	s = h.StartIn(t, s.Dir)
	if after := s.Kubectl(t, all...); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	s.Kubectl(t, "get", "--raw", "/healthz/poststarthook/rbac/bootstrap-roles")
	for role, mended := range map[string]bool{"system:heapster": true, "system:kube-dns": false} {
		if rules := s.Kubectl(t, "get", "clusterrole", role, "-o", "jsonpath={.rules}"); strings.Contains(rules, "watch") != mended {
			t.Errorf("%s has the rules %s", role, rules)
		}
	}
}

func TestStartsWithoutPriorityClasses(t *testing.T) {
	s := h.Start(t, "--kube-apiserver-arg=runtime-config=scheduling.k8s.io/v1=false",
		"--kube-apiserver-arg=disable-admission-plugins=Priority")
	s.Lite(t, "kubectl", "get", "priorityclasses").Expect(t, 1, "doesn't have a resource type")
}
