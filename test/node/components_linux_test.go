package node

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func componentPod(name, image, args, spec, container string) string {
	return strings.Replace(module(name, args, spec, container), "localhost/guest", "localhost/"+image, 1)
}

// A box has no network, so what it needs of npm's is made before.
func TestAComponentFetchesUntilAPolicyForbidsIt(t *testing.T) {
	relay := h.RelayComponent(t)
	if !alone(t) {
		return
	}
	buildGuest(t)
	box.Sh(t, fmt.Sprintf("cp %q %s", relay, box.Data.Images()))
	s := box.Start(t)
	s.Apply(t, module("web", "", "", port80)+service("web", "selector: {app: web}, ports: [{port: 80}]")+
		componentPod("relay", "relay", "", "", `env: [{name: UPSTREAM, value: "http://web"}], resources: {limits: {memory: 256Mi}}`))
	box.Await(t, "kubectl events --for pod/relay | grep -E 'Started|still being compiled'") // which can take minutes in all
	address := podIP(t, "relay") + ":8080"
	const fetch = "busybox timeout 30 busybox wget -qO- "
	expect(t, box.Await(t, fetch+address+"/say:hello"), "hello")
	box.Sh(t, "seq 300000 >/run/body; "+fetch+"--post-file /run/body "+address+"/echo | cmp - /run/body")
	expect(t, box.Sh(t, "for p in $(pidof lite-wasm); do grep -h ^Seccomp: /proc/$p/task/*/status; done | sort -u | xargs"), "Seccomp: 2")

	s.Apply(t, "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web}, spec: {podSelector: {matchLabels: {app: web}}}}")
	box.Await(t, fetch+address+"/say:hello 2>&1 | grep 502")
	box.Sh(t, "kubectl delete networkpolicy web")

	t.Log("an idle pod keeps only its monitor, and the next request wakes it")
	box.Await(t, "! pidof lite-wasm")
	expect(t, box.Sh(t, fetch+address+"/say:again"), "again")
	expect(t, box.Sh(t, "kubectl get pods -o jsonpath={..restartCount}"), "0 0")
}

func TestAComponentIsACommand(t *testing.T) {
	h.ComponentTools(t)
	if !alone(t) {
		return
	}
	h.BuildWasm(t, "test/node/testdata/guest", "/run/module.wasm")
	h.Adapt(t, "/run/module.wasm", filepath.Join(box.Data.Images(), "guest.wasm"))
	box.Sh(t, "mkdir -m 777 /run/shared")
	s := box.Start(t)
	s.Apply(t, module("command", `"env:COLOUR", "write:/shared/note", "exit:7"`, "volumes: [{name: shared, hostPath: {path: /run/shared}}]",
		"env: [{name: COLOUR, value: grün}], volumeMounts: [{name: shared, mountPath: /shared}]")+module("fine", `"say:fine"`, "", ""))
	awaitEnd(t, "command", "Error 1") // the adapter passes on only whether it has failed
	awaitEnd(t, "fine", "Completed 0")
	box.Sh(t, "kubectl logs command; test -e /run/shared/note", "COLOUR=grün")
}
