package server

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
)

func TestWrongConfigurationTouchesNothing(t *testing.T) {
	file := func(content string) string {
		return "--config=" + h.WriteFile(t, filepath.Join(t.TempDir(), "config.yaml"), content)
	}
	for arg, want := range map[string]string{
		"--https-port=1":                     "did you mean --https-listen-port?",
		"--https-listen-port=99999":          "from 0 to 65535",
		"stray":                              `unexpected argument "stray"`,
		"--service-cidr=10.43.0.0/33":        "--service-cidr: \"10.43.0.0/33\" is not a CIDR",
		"--service-cidr=10.42.1.0/24":        "overlaps cluster-cidr",
		"--controllers=*,-garbage-colector":  `did you mean "garbage-collector-controller"?`,
		"--config=/no/such.yaml":             "/no/such.yaml: no such file",
		file("\nbind-addr: 0.0.0.0"):         `config.yaml:2: unknown key "bind-addr": did you mean "bind-address"?`,
		file("tls-san: [a\nlog-level: info"): "config.yaml: line",

		"--kube-apiserver-arg=oidc-isuer-url=x":                `did you mean "oidc-issuer-url"?`,
		"--kube-apiserver-arg=etcd-servers=x":                  "etcd-servers cannot be honoured",
		"--kube-apiserver-arg=v=4":                             "use --log-level",
		"--kube-apiserver-arg=event-ttl=soon":                  "event-ttl=soon",
		"--kube-apiserver-arg=audit-policy-file=/no/such.yaml": "/no/such.yaml",
		"--kube-apiserver-arg=enable-admission-plugins=Nope":   `"Nope" is unknown`,
		"--kube-apiserver-arg=feature-gates=Nope=true":         "unrecognized feature gate: Nope",
		"--kube-controller-manager-arg=leader-elect=true":      "leader-elect cannot be honoured",
		"--kube-scheduler-arg=secure-port=10259":               "no port of its own",
	} {
		dir := h.NewDir(t)
		result := h.Run(t, h.ServerCommand(t, dir, arg)).Expect(t, 2, want)
		if strings.Count(result.Stderr, "\n") != 1 {
			t.Errorf("%s: want one line, got %v", arg, result)
		}
		if _, err := os.Stat(string(dir)); !os.IsNotExist(err) {
			t.Errorf("%s: the data directory was made", arg)
		}
	}
}

func TestRefusedStarts(t *testing.T) {
	t.Run("port in use", func(t *testing.T) {
		taken := h.Must(net.Listen("tcp", "127.0.0.1:0"))
		defer func() { _ = taken.Close() }()
		port := strconv.Itoa(taken.Addr().(*net.TCPAddr).Port)
		h.Run(t, h.ServerCommand(t, h.NewDir(t), "--https-listen-port", port)).Expect(t, 1,
			"port "+port+" is in use", "--https-listen-port")
	})
	t.Run("second server", func(t *testing.T) {
		s := h.Start(t)
		h.Run(t, h.ServerCommand(t, s.Dir)).Expect(t, 1, "in use by another lite (process "+strconv.Itoa(s.Cmd.Process.Pid)+")")
		s.Lite(t, "status").Expect(t, 0)
	})
	t.Run("newer format", func(t *testing.T) {
		dir := h.NewDir(t)
		format := h.WriteFile(t, dir.Join("format"), "2\n")
		h.Run(t, h.ServerCommand(t, dir)).Expect(t, 1, "has format 2", "newer lite")
		if entries := h.Must(os.ReadDir(string(dir))); len(entries) != 1 || string(h.Must(os.ReadFile(format))) != "2\n" {
			t.Errorf("the directory changed: %v", entries)
		}
	})
	t.Run("a file for a directory", func(t *testing.T) {
		dir := h.NewDir(t)
		h.WriteFile(t, string(dir), "")
		h.Run(t, h.ServerCommand(t, dir)).Expect(t, 1, "cannot use data directory", "--data-dir")
	})
	t.Run("someone else's kubeconfig", func(t *testing.T) {
		const theirs = "apiVersion: v1\nkind: Config\nclusters: [{name: production, cluster: {server: x}}]\n"
		path := h.WriteFile(t, filepath.Join(t.TempDir(), "config"), theirs)
		h.Run(t, h.ServerCommand(t, h.NewDir(t), "--write-kubeconfig", path)).Expect(t, 1, "would be lost")
		if string(h.Must(os.ReadFile(path))) != theirs {
			t.Error("it was overwritten")
		}
	})
}

func TestConfigVerbs(t *testing.T) {
	dir := t.TempDir()
	printed := h.Lite(t, "config", "print", "--data-dir", dir, "--tls-san=a.example,10.0.0.9",
		"--kube-apiserver-arg=feature-gates=A=true,B=false").
		Expect(t, 0, "- 10.0.0.9\n", "- feature-gates=A=true,B=false\n").Stdout
	if again := h.Lite(t, "config", "print", "--config", h.WriteFile(t, filepath.Join(dir, "printed.yaml"), printed)).Expect(t,
		0).Stdout; again != printed {
		t.Errorf("printed:\n%s\nread back:\n%s", printed, again)
	}
	h.Lite(t, "config", "validate").Expect(t, 0, "is valid")
	bad := h.WriteFile(t, filepath.Join(dir, "bad.yaml"),
		"loglevel: info\ncluster-cidr: x\nwrite-kubeconfig-mode: 644\nkube-scheduler-arg: nope=1")
	h.Lite(t, "config", "validate", "--config", bad).Expect(t, 2,
		"error: "+bad+":1: unknown key", "error: "+bad+":2: cluster-cidr", "error: kube-scheduler-arg", "warning: write-kubeconfig-mode")
}

func TestFlagsMayFollowArguments(t *testing.T) {
	example := filepath.Join(h.Root(), "manifests/examples")
	for _, args := range [][]string{{example, "-o", "json"}, {"--output=json", example}, {"-o", "json", "--", example}} {
		if out := h.Lite(t, append([]string{"manifests", "check"}, args...)...).Expect(t, 0).Stdout; !json.Valid([]byte(out)) {
			t.Errorf("%v gives %s", args, out)
		}
	}
	h.Lite(t, "help", "nonsense").Expect(t, 2)
	h.Lite(t, "manifests", "check", example, "-o").Expect(t, 2, "needs an argument")
	h.Lite(t, "manifests", "check", example, "--help").Expect(t, 0, "USAGE")
}

func TestCompletion(t *testing.T) {
	script := h.Lite(t, "completion", "bash").Expect(t, 0).Stdout
	for line, want := range map[string]string{
		"ser": "server", "config pr": "print", "server --tls": "--tls-san", "kubectl rollo": "rollout", "run -- ser": "",
	} {
		bash := exec.Command("bash", "-c",
			script+`COMP_WORDS=("$0" `+line+`); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _lite; echo "${COMPREPLY[*]}"`, h.Binary(t))
		bash.Env = h.Command(t).Env
		if got := strings.TrimSpace(h.Run(t, bash).Expect(t, 0).Stdout); got != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}
