package node

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func TestTheHabitsOfK3s(t *testing.T) {
	if !alone(t) {
		return
	}
	images := box.Registry(box.Busybox(t, "mirror/moved/app:1"), box.Busybox(t, "proxied/tool:1"))
	mirror := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="mirror"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	defer mirror.Close()
	// The box has no way to these registries but through this.
	proxy := httptest.NewServer(images)
	defer proxy.Close()
	if err := os.Setenv("HTTP_PROXY", proxy.URL); err != nil {
		t.Fatal(err)
	}
	h.WriteFile(t, "/etc/containerd/certs.d/own.example/hosts.toml", "server = \"http://own.example\"\n[host]\n")
	ca := h.WriteFile(t, "/run/ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mirror.Certificate().Raw})))
	registries := h.WriteFile(t, "/run/registries.yaml", fmt.Sprintf(`
mirrors:
  docker.io: {endpoint: ["http://127.0.0.1:1", %q], rewrite: {"^library/(.*)": "moved/$1"}}
  far.example: {endpoint: ["http://far.example"]}
configs:
  %q: {auth: {username: ann, password: secret}, tls: {ca_file: %s}}
`, mirror.URL, mirror.Listener.Addr(), ca))
	// This crun is runc, and leaves a trace.
	box.Sh(t, `printf '#!/bin/sh\ntouch /run/crun-ran; exec runc "$@"\n' >/run/bin/crun; chmod +x /run/bin/crun`)
	file := h.WriteFile(t, "/run/config.yaml", `
private-registry: `+registries+`
disable-default-registry-endpoint: true
containerd-config: `+h.WriteFile(t, "/run/more.toml", "[plugins.\"io.containerd.grpc.v1.cri\"]\nenable_unprivileged_ports = false\n")+`
node-label: [disk=ssd]
node-taint: ["gpu=yes:PreferNoSchedule"]
disable: [traefik, metrics-server]
service-node-port-range: 1-32767
flannel-backend: vxlan
`)
	s := box.Start(t, "--config", file)
	box.Sh(t, "kubectl get node -l disk=ssd -o jsonpath={..taints}", `"key":"gpu"`)
	box.Sh(t, "kubectl create service nodeport low --tcp=80 --node-port=81")

	s.Apply(t, claimIn("default", "data", "1Mi", "storageClassName: rancher")+`---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: rancher}, provisioner: rancher.io/local-path}
`+strings.Replace(pod("app", "cat /proc/sys/net/ipv4/ip_unprivileged_port_start; sleep 1000",
		"runtimeClassName: crun, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]", ""), image, "app:1", 1))
	for name, image := range map[string]string{"far": "far.example/tool:1", "own": "own.example/tool:1", "missing": "missing:1"} {
		box.Sh(t, "kubectl run "+name+" --image="+image+" -- sleep 1000")
	}
	awaitPods(t, "app", "far", "own")
	expect(t, box.Await(t, "test -e /run/crun-ran; kubectl logs app | grep ."), "1024")
	awaitEvent(t, "missing", "/v2/moved/missing/manifests/1: 404 Not Found")

	h.WriteFile(t, registries, "mirror: {}\n")
	box.Try(t, "lite status").Expect(t, 3, `unknown field "mirror"`)
	box.Try(t, "lite config validate --node=local --default-runtime=nvidia").Expect(t, 2, "not one of crun, runc")
}
