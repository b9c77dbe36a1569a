package node

import (
	"path/filepath"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func TestAnAgentBootsWithNoServer(t *testing.T) {
	hosts := site(t, "server", "agent")
	if hosts == nil {
		return
	}
	server, agent := hosts[0], hosts[1]
	records := agent.Data + "/node/offline"
	h.BuildWasm(t, "test/node/testdata/guest", filepath.Join(agent.Data, "images", "guest.wasm"))
	server.Start(t, "server", outward, "--controllers=*,-taint-eviction-controller")
	agent.Start(t, "agent", urlOf(server), "--token="+box.Sh(t, server.On("lite token create")))
	// front shows what it gets from a ConfigMap, a Secret, its volume, a Service, and a pod that a policy keeps it from.
	const front = `mkdir -p /tmp/cgi-bin; cd /tmp; echo boot >>/data/boots
		printf '#!/bin/sh\necho; echo $GREETING $(cat /secret/password /data/boots; timeout 3 wget -qO- back; timeout 1 wget -qO- closed || echo refused)' >cgi-bin/all
		chmod +x cgi-bin/all; exec httpd -f -p 0.0.0.0:80`
	applyOn(t, server, `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: words}, data: {GREETING: hello}}
---
{apiVersion: v1, kind: Secret, metadata: {name: front}, stringData: {password: "opensesame "}}
---
{apiVersion: v1, kind: Secret, metadata: {name: doomed}, stringData: {password: other}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {matchLabels: {app: closed}}}}
`+pod("doomed", serve, "volumes: [{name: s, secret: {secretName: doomed}}]", "volumeMounts: [{name: s, mountPath: /secret}]")+
		pod("once", "echo ran >>/data/runs", "restartPolicy: Never, volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]",
			"volumeMounts: [{name: d, mountPath: /data}]")+
		pod("back", serve, "", "")+service("back", "selector: {app: back}, ports: [{port: 80}]")+
		pod("closed", serve, "", "")+service("closed", "selector: {app: closed}, ports: [{port: 80}]")+
		strings.Replace(module("module", "", "", port80), "Never", "Always", 1)+service("module", "type: LoadBalancer, selector: {app: module}, ports: [{port: 8081, targetPort: 80}]")+
		pod("front", front, "volumes: [{name: s, secret: {secretName: front}}, {name: d, persistentVolumeClaim: {claimName: data}}]",
			"envFrom: [{configMapRef: {name: words}}], volumeMounts: [{name: s, mountPath: /secret}, {name: d, mountPath: /data}]")+
		service("front", "type: LoadBalancer, selector: {app: front}, ports: [{port: 8080, targetPort: 80}]"))
	answers := func(want string) {
		t.Helper()
		box.Await(t, "busybox timeout 9 busybox wget -qO- "+agent.Address+":8080/cgi-bin/all | grep -x '"+want+"'")
		box.Await(t, get+agent.Address+":8081/say:module | grep module")
	}
	answers("hello opensesame boot back refused")
	box.Await(t, server.On(ready+"pod doomed closed"))
	box.Await(t, "grep -l '\"phase\":\"Succeeded\"' "+records+"/pods.*/*; test $(grep -l '\"podIP\"' "+records+"/pods.*/* | wc -l) = 6"+
		"; test $(grep -l '\"nodeName\"' "+records+"/endpointslices.*/* | xargs -n1 basename | sort -u | wc -l) = 4")
	expect(t, box.Sh(t, "find "+records+" -perm /077"), "")

	t.Log("after a power cut with no server, its pods, DNS, Services and policies are as they were")
	server.Plug(t, false)
	agent.Halt(t)
	agent.Boot(t)
	box.Sh(t, server.On("kubectl delete pod doomed --wait=false; kubectl patch secret front -p '{\"stringData\": {\"password\": \"changed \"}}'"))
	agent.Start(t, "agent", urlOf(server))
	answers("hello opensesame boot boot back refused")
	box.Try(t, agent.On("lite status")).Expect(t, 3, "no server answers")
	expect(t, box.Sh(t, "cat "+agent.Data+"/storage/pvc-*/runs"), "ran")

	t.Log("when the server is back, it catches up, and restarts nothing")
	server.Plug(t, true)
	box.Await(t, server.On("! kubectl get pod doomed && "+ready+"node/agent pod/front"))
	// The kubelet refreshes a Secret's files once a minute, or when the pod changes.
	box.Await(t, server.On("kubectl annotate --overwrite pod front now=$(date +%s)")+"; "+
		agent.On("grep changed /var/lib/lite/node/kubelet/pods/*/volumes/*secret/s/password"))
	answers("hello changed boot boot back refused")
	box.Await(t, "! grep -r doomed "+records)
	box.Await(t, agent.On("lite status"))

	t.Log("an agent that is revoked keeps nothing")
	box.Sh(t, server.On("kubectl delete node agent"))
	box.Await(t, "! grep -r password "+records)
}
