package node

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

// withoutContainerd takes the container runtime's programs off the PATH.
func withoutContainerd(t *testing.T) {
	t.Helper()
	box.Sh(t, `mkdir /run/bare; for dir in $(echo $PATH | tr : ' '); do ln -s $dir/* /run/bare 2>/dev/null || true; done
		rm /run/bare/containerd* /run/bare/ctr /run/bare/runc`)
	if err := os.Setenv("PATH", "/run/bare"); err != nil {
		t.Fatal(err)
	}
}

func buildGuest(t *testing.T) []byte {
	return h.BuildWasm(t, "test/node/testdata/guest", filepath.Join(box.Data.Images(), "guest.wasm"))
}

// module is the YAML of a pod of the test guest. The last two continue the pod's and the container's mappings.
func module(name, args, spec, container string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}}, spec: {runtimeClassName: wasm, restartPolicy: Never,
  containers: [{name: main, image: localhost/guest, args: [%s], %s}], %s}}
`, name, args, container, spec)
}

const port80 = "ports: [{containerPort: 80}],"

func awaitEvent(t *testing.T, pod, phrase string) {
	t.Helper()
	box.Await(t, fmt.Sprintf("kubectl events --for pod/%s | grep -F -e '%s'", pod, phrase))
}

// awaitEnd waits until a pod's first container has ended with a reason and a code.
func awaitEnd(t *testing.T, pod, how string) {
	t.Helper()
	expect(t, box.Await(t, "kubectl get pod "+pod+" -o jsonpath='{range .status.containerStatuses[0].state.terminated}{.reason} "+
		"{.exitCode}{end}' | grep '[0-9]'"), how)
}

func podIP(t *testing.T, pod string) string {
	t.Helper()
	awaitPods(t, pod)
	return box.Sh(t, "kubectl get pod "+pod+" -o jsonpath={.status.podIP}")
}

func TestWasmOnABareHost(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	const greeting, processes = get + device + ":8081/?name=you", "pidof lite-wasm lite-wasm-monitor"
	const host = `ip -o link | cut -d: -f2; cut -d' ' -f2 /proc/mounts | sort; find /sys/fs/cgroup -type d -name 'kubepods*'; ` +
		processes + ` || true`

	t.Run("first boot", func(t *testing.T) {
		if !enter(t, disk) {
			return
		}
		withoutContainerd(t)
		box.Sh(t, plugIn)
		s := box.Start(t)
		box.Sh(t, "lite status", "ready", "no container runtime and wazero", "apt install containerd runc")
		for _, name := range []string{"hello", "report"} {
			h.BuildWasm(t, "manifests/examples/wasm/"+name, "/run/"+name+".wasm")
			box.Sh(t, fmt.Sprintf("cp /run/%s.wasm %s; cp %q %s", name, box.Data.Images(),
				filepath.Join(h.Root(), "manifests/examples/wasm", name, name+".yaml"), box.Data.Manifests()))
		}
		page := box.Await(t, outside+greeting)
		if !strings.HasPrefix(page, "Hello, you, from hello-") {
			t.Fatalf("the page is %q", page)
		}
		box.Await(t, "kubectl patch cronjob report -p '{\"spec\":{\"suspend\":true}}'; kubectl create job --from=cronjob/report first")
		box.Await(t, "kubectl wait --timeout=5s --for=condition=Complete job/first; kubectl logs job/first | grep -x 'report . written'")
		box.Sh(t, "lite images list", "localhost/hello:latest", "only into a containerd of its own")

		s.Apply(t, pod("container", "true", "", ""))
		awaitEvent(t, "container", "apt install containerd runc")
		box.Sh(t, "kubectl delete pod container")

		t.Log("the pod serves on while lite is down, and is taken up again")
		const monitors = "pidof lite-wasm-monitor" // a guest leaves when it is idle
		before := box.Sh(t, monitors)
		s.Kill()
		expect(t, box.Sh(t, outside+greeting), page)
		box.Start(t)
		box.Await(t, "kubectl top pod -l app=hello | grep Mi")
		expect(t, box.Sh(t, monitors), before)
		box.Sh(t, "kill -9 $(pidof lite-wasm-monitor)")
		box.Await(t, "kubectl get pod -l app=hello -o jsonpath={..lastState.terminated.exitCode} | grep -x 137")
		expect(t, box.Await(t, outside+greeting), page)
	})

	t.Run("after a power cut that damaged the machine code", func(t *testing.T) {
		if !enter(t, disk) {
			return
		}
		withoutContainerd(t)
		box.Sh(t, plugIn+"; find "+box.Data.Wasm()+"/images/*/compiled-* -type f -exec truncate -s 100000 {} +")
		before := box.Sh(t, host)
		s := box.Start(t)
		box.Await(t, outside+greeting)
		box.Sh(t, "kubectl get pods -l job-name=first --no-headers | grep -c Completed | grep -x 1")
		s.Stop(t)
		box.Sh(t, "lite uninstall")
		expect(t, box.Sh(t, host), before)
	})
}

func TestWasmCommandsAreConfined(t *testing.T) {
	if !alone(t) {
		return
	}
	buildGuest(t)
	box.Sh(t, `mkdir -m 777 /run/shared; echo secret >/run/secret; ln -s /run/secret /run/shared/absolute; ln -s ../../../../run/secret /run/shared/relative
		mknod -m 666 /run/shared/zero c 1 5`)
	s := box.Start(t, "--kubelet-arg=container-log-max-size=1Mi")
	const volumes = `volumes: [{name: shared, hostPath: {path: /run/shared}}, {name: scratch, emptyDir: {}}, {name: config, configMap: {name: config}}],
		initContainers: [{name: first, image: localhost/guest, args: ["write:/scratch/file"], volumeMounts: [{name: scratch, mountPath: /scratch}]}],`
	const mounts = `env: [{name: WORD, value: "a=b ü"}], volumeMounts: [{name: shared, mountPath: /shared, readOnly: true}, {name: scratch, mountPath: /scratch},
		{name: config, mountPath: /etc/config}],`
	s.Apply(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {key: value}}\n"+
		module("command", `"say:two words", "env:WORD", year, "cat:/scratch/file", "cat:/etc/config/key", "write:/tmp/x", "ls:/", "ls:/..",
			"write:/shared/x", "write:/module.wasm", "cat:/shared/absolute", "cat:/shared/relative", "cat:/shared/zero", "exit:7"`,
			volumes, mounts)+
		module("random-1", "random", "", "")+module("random-2", `random, "complain:no newline"`, "", "")+
		module("hoarder", "hoard", "", "resources: {limits: {memory: 100Mi}}")+
		module("looper", "loop", "securityContext: {runAsUser: 1000, fsGroup: 2000}", "resources: {limits: {cpu: 300m}}")+
		module("talker", `flood, "sleep:1h"`, "", ""))

	awaitEnd(t, "command", "Error 7")
	const root = "dev etc module.wasm scratch shared tmp var <nil>"
	expect(t, box.Sh(t, "kubectl logs command"), fmt.Sprintf(`two words
WORD=a=b ü
%d
written <nil>
value <nil>
<nil>
%s
%[2]s
open /shared/x: Read-only file system
open /module.wasm: Permission denied
 open /shared/absolute: No such file or directory
 open /shared/relative: No such file or directory
 open /shared/zero: Permission denied`, time.Now().UTC().Year(), root))
	awaitEnd(t, "random-1", "Completed 0")
	awaitEnd(t, "random-2", "Completed 0")
	if first := box.Sh(t, "kubectl logs random-1"); strings.Contains(box.Sh(t, "kubectl logs random-2", "no newline"), first) {
		t.Errorf("two pods drew the same random text, %q", first)
	}
	awaitEnd(t, "hoarder", "OOMKilled 137")

	t.Log("every thread is without privileges, in namespaces of its own and under its limit")
	awaitPods(t, "looper")
	proc := "/proc/" + box.Sh(t, "pgrep -u 1000 -x lite-wasm")
	expect(t, box.Sh(t, "grep -hE '^(Uid|Gid|Groups|Cap...|NoNewPrivs):' "+proc+"/task/*/status | sort -u | xargs"),
		"CapAmb: 0000000000000000 CapBnd: 0000000000000000 CapEff: 0000000000000000 CapInh: 0000000000000000 CapPrm: 0000000000000000 "+
			"Gid: 65534 65534 65534 65534 Groups: 2000 NoNewPrivs: 1 Uid: 1000 1000 1000 1000")
	box.Sh(t, "for ns in net mnt pid ipc uts; do test $(readlink "+proc+
		"/ns/$ns) != $(readlink /proc/self/ns/$ns); done; test $(cat "+proc+"/oom_score_adj) -gt 900")
	box.Sh(t, "! ls -l "+proc+"/fd | grep -e /var/lib -e /run/lite")
	box.Sh(t, "! find "+box.Data.Wasm()+"/images ! -type l '(' ! -user root -o -perm /022 ')' | grep .")
	box.Sh(t, "cat $(find /sys/fs/cgroup -path '*wasm-*' '(' -name cpu.cfs_quota_us -o -name cpu.max ')')", "30000")
	box.Sh(t, `kubectl patch pod looper --subresource resize -p '{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"200m"},"limits":{"cpu":"200m"}}}]}}'`)
	box.Await(t, "cat $(find /sys/fs/cgroup -path '*wasm-*' '(' -name cpu.cfs_quota_us -o -name cpu.max ')') | grep -w 20000")
	box.Sh(t, "kubectl delete pod looper --timeout=25s; test ! -e "+proc)

	t.Log("logs are rotated")
	box.Await(t, "cd /var/log/pods/default_talker_*/main; ls 0.log.* 0.log; lite status")
}

func TestWasmServesBesideContainers(t *testing.T) {
	if !alone(t) {
		return
	}
	buildGuest(t)
	s := box.Start(t)
	limited := strings.Replace(module("web", "", "", port80+`readinessProbe: {httpGet: {path: "/say:ready", port: 80}, periodSeconds: 1}`),
		"metadata: {", "metadata: {annotations: {lite.internal/wasm-timeout: 8s, lite.internal/wasm-max-body: 2Mi}, ", 1)
	s.Apply(t, limited+service("web", "selector: {app: web}, ports: [{port: 80}]")+pod("client", "sleep 1000", "", "")+
		strings.Replace(module("shim", "", "", "ports: [{containerPort: 80, hostPort: 8099}]"),
			"ClassName: wasm", "ClassName: wasmtime", 1))
	awaitPods(t, "client", "shim")
	web := podIP(t, "web")
	expect(t, box.Await(t, "kubectl exec client -- wget -qO- web/say:hello"), "hello")
	expect(t, box.Await(t, get+"10.42.0.1:8099/env:HOSTNAME"), "HOSTNAME=shim")
	box.Sh(t, "kubectl port-forward pod/web 9000:80 >/dev/null 2>&1 &")
	expect(t, box.Await(t, get+"127.0.0.1:9000/say:forwarded"), "forwarded")
	box.Sh(t, "seq 30000 >/run/body; busybox wget -qO- --post-file /run/body "+web+"/echo | cmp - /run/body")
	box.Try(t, "printf 'POST /echo HTTP/1.0\r\nContent-Length: 3000000\r\n\r\n' | busybox nc "+web+" 80").Expect(t, 0, "413")
	box.Try(t, "busybox wget -qO- "+web+"/panic").Expect(t, 1, "500")

	t.Log("a request that never ends gets its answer, and the container serves on")
	box.Try(t, "busybox wget -qO- "+web+"/loop").Expect(t, 1, "504")
	box.Await(t, "kubectl logs web | grep 'starting afresh'")
	expect(t, box.Await(t, get+web+"/say:again"), "again")
	box.Sh(t, "kubectl logs web", "panic: asked to")

	t.Log("both kinds are taken up after a restart, and neither is touched while containerd is away")
	const identities = "kubectl get pods -o jsonpath='{..containerID} {..restartCount}'"
	before := box.Sh(t, identities)
	s.Stop(t)
	box.Start(t)
	box.Sh(t, "kill -9 $(pidof containerd)")
	expect(t, box.Await(t, "kubectl exec client -- wget -qO- web/say:hello"), "hello")
	expect(t, box.Sh(t, identities), before)

	t.Log("a request under way is finished before the pod ends")
	box.Sh(t, "busybox wget -qO /run/answer "+web+"/say:begun,sleep:2s,say:done >/dev/null 2>&1 &")
	box.Await(t, "grep begun /run/answer")
	box.Sh(t, "kubectl delete pod web; grep done /run/answer")
}

func TestWasmRefusalsAreEvents(t *testing.T) {
	if !alone(t) {
		return
	}
	buildGuest(t)
	// importing is a module whose only content is one imported function.
	importing := func(from, name string) string {
		entry := fmt.Sprintf("\x01%c%s%c%s\x00\x00", len(from), from, len(name), name)
		return fmt.Sprintf("\x00asm\x01\x00\x00\x00\x01\x04\x01\x60\x00\x00\x02%c%s", len(entry), entry)
	}
	var pods string
	refusals := map[string]string{}
	refuse := func(name, yaml, phrase string) { pods, refusals[name] = pods+yaml, phrase }
	for name, c := range map[string]struct{ content, phrase string }{
		"component": {"\x00asm\x0d\x00\x01\x00", "exports neither wasi:cli/run nor"},
		"spin":      {importing("fermyon:spin/config", "get"), "is a Spin application"},
		"imports":   {importing("env", "gpio_write"), "does not have: env.gpio_write"},
		"library":   {"\x00asm\x01\x00\x00\x00", "exports no _start"},
		"cut":       {"\x00asm\x01\x00\x00\x00\x01\x44", "is damaged"},
		"page":      {"<!DOCTYPE html>", "page.wasm: is not WebAssembly"},
	} {
		h.WriteFile(t, filepath.Join(box.Data.Images(), name+".wasm"), c.content)
		refuse(name, strings.Replace(module(name, "", "", ""), "localhost/guest", "localhost/"+name, 1), c.phrase)
	}
	refuse("absent", strings.Replace(module("absent", "", "", ""), "localhost/guest", "localhost/absent", 1), "copy NAME.wasm there")
	refuse("root", module("root", "", "securityContext: {runAsUser: 0}", ""), "never runs as root")
	refuse("shell", module("shell", "", "", "command: [sh]"), "/sh of localhost/guest is not a file in the image")
	refuse("udp", module("udp", "", "", "ports: [{containerPort: 53, protocol: UDP}]"), "port 53 is UDP")
	refuse("classless", strings.Replace(module("classless", "", "", ""), "runtimeClassName: wasm,", "", 1),
		"give the pod `runtimeClassName: wasm`")
	refuse("probed", module("probed", `"sleep:1h"`, "", "readinessProbe: {exec: {command: [cat]}, periodSeconds: 1}"), "has no shell")
	refuse("limit", strings.Replace(module("limit", "", "", ""), "metadata: {",
		"metadata: {annotations: {lite.internal/wasm-timeout: '30'}, ", 1), "such as 30s")
	s := box.Start(t)
	s.Apply(t, pods+module("sleeper", `"sleep:1h"`, "", ""))
	for name, phrase := range refusals {
		awaitEvent(t, name, phrase)
	}
	awaitPods(t, "sleeper")
	box.Try(t, "kubectl exec sleeper -- sh").Expect(t, 1, "has no shell")
	awaitEvent(t, "sleeper", "ExecRefused")
	if panics := regexp.MustCompile(`(?i).*panic.*`).FindString(s.Log()); panics != "" {
		t.Error(panics)
	}
}
