package node

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

// answering is a module that answers each request with a short word. One built from Go would take seconds to compile.
func answering(word string) string {
	sized := func(content string) string { return string([]byte{byte(len(content))}) + content }
	page := "Content-Type: text/plain\n\n" + word + "\n"
	return "\x00asm\x01\x00\x00\x00" +
		"\x01" + sized("\x02\x60\x04\x7f\x7f\x7f\x7f\x01\x7f\x60\x00\x00") + // the types of fd_write and _start
		"\x02" + sized("\x01"+sized("wasi_snapshot_preview1")+sized("fd_write")+"\x00\x00") +
		"\x03" + sized("\x01\x01") + "\x05" + sized("\x01\x00\x01") + // one function, and one page of memory
		"\x07" + sized("\x02"+sized("memory")+"\x02\x00"+sized("_start")+"\x00\x01") +
		"\x0a" + sized("\x01"+sized("\x00\x41\x01\x41\x00\x41\x01\x41\x00\x10\x00\x1a\x0b")) + // fd_write(1, 0, 1, 0)
		"\x0b" + sized("\x01\x00\x41\x00\x0b"+sized("\x08\x00\x00\x00"+string([]byte{byte(len(page)), 0, 0, 0})+page))
}

func TestADeviceFollowsItsBundlesAndModules(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Sh(t, plugIn)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	source, keys := "oci://"+server.Listener.Addr().String()+"/site:stable", filepath.Join(h.Root(), "pkg/bundle/testdata/cosign")
	flags := []string{"--manifests-source", source, "--manifests-public-key", keys + ".pub", "--manifests-poll-interval=1s"}

	build := func(file, word string) { h.WriteFile(t, file, answering(word)) }
	answers := func(word string) {
		t.Helper()
		// An old pod that is on its way out must not answer for a later one.
		box.Await(t, get+device+":8081 | grep "+word+"; test $(kubectl get pods -l app=hello -o name | wc -l) = 1")
	}
	manifest := string(h.Must(os.ReadFile(filepath.Join(h.Root(), "manifests/examples/wasm/hello/hello.yaml"))))
	manifest = strings.Replace(manifest, "{name: hello}", "{name: hello, annotations: {lite.internal/roll-on: image}}", 1)
	manifest = strings.Replace(manifest, "runtimeClassName:", "terminationGracePeriodSeconds: 0\n      runtimeClassName:", 1)
	h.WriteFile(t, "/run/site/hello.yaml", manifest)
	push := func() {
		box.Sh(t, fmt.Sprintf("COSIGN_PASSWORD=pw lite manifests push --key %s.key /run/site %s", keys, source))
	}

	build("/run/site/hello.wasm", "Hello")
	push()
	s := box.Start(t, append(flags, "--manifests-health-timeout=1h")...)
	answers("Hello")
	box.Await(t, "kubectl get deployment hello -o yaml | grep file:sha256")
	build("/run/site/hello.wasm", "Howdy")
	push()
	answers("Howdy")

	// A file on the device wins over the bundle's, and so does each that is copied over it.
	for _, word := range []string{"Hello", "Howdy"} {
		build(filepath.Join(box.Data.Images(), "hello.wasm"), word)
		answers(word)
	}
	expect(t, box.Sh(t, "kubectl get replicasets --no-headers | wc -l"), "4")

	// The trial has time for the pod to come about, and goes on after a restart with next to none.
	h.WriteFile(t, "/run/site/crash.yaml", pod("crash", "exit 7", "", "readinessProbe: {exec: {command: ['false']}}"))
	push()
	box.Await(t, "kubectl get pod crash")
	s.Stop(t)
	box.Start(t, append(flags, "--manifests-health-timeout=1s")...)
	box.Await(t, "lite status | grep 'went back from the bundle.*Pod default/crash'")
	box.Await(t, "kubectl get pod crash 2>&1 | grep NotFound")
	answers("Howdy")
	expect(t, box.Sh(t, "kubectl get replicasets --no-headers | wc -l"), "4")
}

func TestAnAgentReportsHowItIs(t *testing.T) {
	hosts := site(t, "server", "agent")
	if hosts == nil {
		return
	}
	server, agent := hosts[0], hosts[1]
	var last atomic.Value
	receiver := &httptest.Server{Listener: h.Must(net.Listen("tcp", box.Gateway+":0")), Config: &http.Server{
		Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			last.Store(r.URL.Path + " " + string(body))
		}),
	}}
	receiver.Start()
	defer receiver.Close()
	reports := func(path, phrase string) {
		t.Helper()
		h.Eventually(t, "a post to "+path, func() error {
			if post, _ := last.Load().(string); !strings.HasPrefix(post, path) || !strings.Contains(post, phrase) {
				return fmt.Errorf("the last is %q", post)
			}
			return nil
		})
	}
	server.Start(t, "server", outward)
	agent.Start(t, "agent", urlOf(server), "--token="+box.Sh(t, server.On("lite token create")), "--node-label=shop=7",
		"--report-url="+receiver.URL+"/{name}/{status}", "--report-interval=1s")
	reports("/agent/up", `"labels":{"shop":"7"}`)
	server.Kill(t)
	reports("/agent/down", "no server answers")
}
