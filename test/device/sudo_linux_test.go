package device

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

const owner = 54321

// othersDir is a data directory of a user who is not root.
func othersDir(t *testing.T) datadir.Dir {
	h.RequireRoot(t)
	public := h.Must(os.MkdirTemp("", "sudo"))
	t.Cleanup(func() { _ = os.RemoveAll(public) })
	dir := datadir.Dir(filepath.Join(public, "data"))
	must(t, os.Chmod(public, 0o755))
	must(t, os.Mkdir(string(dir), 0o700))
	must(t, os.Chown(string(dir), owner, owner))
	return dir
}

func TestRootDoesNotObeyTheServicesKubeconfig(t *testing.T) {
	t.Parallel()
	s, roots := h.StartIn(t, othersDir(t)), t.TempDir()
	ran, private := filepath.Join(roots, "ran"), h.WriteFile(t, filepath.Join(roots, "private"), "")
	sound := h.Must(clientcmd.LoadFromFile(s.Dir.Kubeconfig()))
	rewrite := func(user api.AuthInfo) {
		edited := sound.DeepCopy()
		edited.AuthInfos["lite"] = &user
		must(t, clientcmd.WriteToFile(*edited, s.Dir.Kubeconfig()))
	}
	plugin := h.WriteFile(t, filepath.Join(roots, "kubectl-inner"), "#!/bin/sh\nexec "+h.Binary(t)+" kubectl get namespaces\n")
	must(t, os.Chmod(plugin, 0o700))
	throughPlugin := func() h.Result {
		cmd := h.Command(t, "kubectl", "--data-dir", string(s.Dir), "inner")
		cmd.Env = append(cmd.Env, "PATH="+roots+":"+os.Getenv("PATH"))
		return h.Run(t, cmd)
	}
	throughPlugin().Expect(t, 0, "kube-system")
	s.Kubectl(t, "-n", "x", "--warnings-as-errors", "config", "set-context", "spare")
	s.Kubectl(t, "config", "set-context", "--current", "--namespace=kube-system")
	s.Lite(t, "kubectl", "get", "serviceaccount", "default", "-o", "yaml").Expect(t, 0, "namespace: kube-system")

	token := h.WriteFile(t, filepath.Join(roots, "token"), s.Kubectl(t, "create", "token", "default"))
	rewrite(api.AuthInfo{TokenFile: token})
	for _, verb := range [][]string{{"kubectl", "auth", "whoami"}, {"token", "list"}} {
		if r := s.Lite(t, verb...); strings.Contains(r.String(), "system:serviceaccount") {
			t.Errorf("%v has sent a file of root's: %v", verb, r)
		}
	}
	rewrite(api.AuthInfo{Exec: &api.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: api.NeverExecInteractiveMode, Command: "touch", Args: []string{ran},
	}})
	s.Lite(t, "kubectl", "get", "namespaces")
	throughPlugin()
	if !os.IsNotExist(os.Remove(ran)) {
		t.Error("root has run the kubeconfig's program")
	}

	s.Kill()
	link := s.Dir.Join("link")
	for _, path := range []string{link, s.Dir.Kubeconfig()} {
		must(t, errors.Join(os.RemoveAll(path), os.Symlink(private, path), os.Lchown(path, owner, owner)))
	}
	s.Lite(t, "kubectl", "config", "set-context", "other")
	s.Lite(t, "kubeconfig", "--user=a", "--server=https://localhost:6443", "-o", link)
	if text := h.Must(os.ReadFile(private)); len(text) > 0 {
		t.Errorf("root has followed a link, and written %.60q", text)
	}
}

func TestVerbsUnderSudoKeepTheOwner(t *testing.T) {
	t.Parallel()
	dir := othersDir(t)
	expectOwner := func(after ...string) {
		t.Helper()
		must(t, filepath.Walk(string(dir), func(path string, info fs.FileInfo, err error) error {
			if err == nil && (info.Sys().(*syscall.Stat_t).Uid != owner || info.Sys().(*syscall.Stat_t).Gid != owner) {
				t.Errorf("after %v, %s is not the owner's", after, path)
			}
			return err
		}))
	}

	s := h.StartIn(t, dir, "--secrets-encryption")
	s.Kubectl(t, "create", "secret", "generic", "kept")
	s.Kill()
	expectOwner("server")

	onlyRoots := filepath.Join(t.TempDir(), "backup.tar.gz")
	for _, verb := range [][]string{
		{"backup", "create"}, {"backup", "create", "-o", onlyRoots}, {"backup", "list"}, {"restore", onlyRoots},
		{"secrets-encrypt", "rotate"}, {"secrets-encrypt", "status"}, {"certificate", "rotate", "--client-ca"},
		{"kubeconfig", "--user=operator"},
	} {
		s.Lite(t, verb...).Expect(t, 0)
		expectOwner(verb...)
	}
	h.StartIn(t, dir).Kubectl(t, "get", "secret", "kept")
}
