package device

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
)

func TestAReportHasNoSecret(t *testing.T) {
	t.Parallel()
	const password, s3Key = `hunter2<&>"pass`, "an-s3-secret-key"
	config := h.WriteFile(t, filepath.Join(t.TempDir(), "config.yaml"), "etcd-s3-secret-key: "+s3Key+"\n")
	s := h.Start(t, "--config="+config)
	s.Kubectl(t, "create", "secret", "generic", "db", "--from-literal=password="+password)
	token := strings.TrimSpace(s.Kubectl(t, "create", "token", "default"))
	s.Apply(t, `{apiVersion: v1, kind: Event, metadata: {name: leak}, involvedObject: {kind: Pod, name: db, namespace: default}, reason: Unhealthy,
  message: 'probe failed for `+password+` with `+token+` and `+s3Key+` at postgres://app:inline-password@db/app'}
---
{apiVersion: v1, kind: Pod, metadata: {name: db}, spec: {containers: [{name: db, image: db, env: [{name: PASSWORD, value: inline-password}]}]}}`)
	check := func(archive, state string) {
		t.Helper()
		text := h.Run(t, exec.Command("tar", "-xzOf", archive)).Expect(t, 0,
			`"state": "`+state, "probe failed for", "default/db Pending", "/proc/cgroups", "/proc/net/dev", "data-dir: "+string(s.Dir)).Stdout
		for _, secret := range []string{"hunter2", token[len(token)-20:], s3Key, "inline-password", "PRIVATE KEY"} {
			if strings.Contains(text, secret) {
				t.Errorf("the report of a server that is %s has %q", state, secret)
			}
		}
	}
	report := func() string {
		return strings.TrimSpace(s.Lite(t, "report", "--config", config, "-o", filepath.Join(t.TempDir(), "report.tar.gz")).Expect(t, 0).Stdout)
	}
	check(report(), "ready")
	check(h.WriteFile(t, filepath.Join(t.TempDir(), "served.tar.gz"), s.Lite(t, "kubectl", "get", "--raw", "/lite/report").Stdout), "ready")
	s.Kill()
	check(report(), "down")
}
