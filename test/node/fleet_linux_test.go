package node

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func TestADeviceFollowsItsBundlesAndModules(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Sh(t, plugIn)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	source, keys := "oci://"+server.Listener.Addr().String()+"/site:stable", filepath.Join(h.Root(), "pkg/bundle/testdata/cosign")
	flags := []string{"--manifests-source", source, "--manifests-public-key", keys + ".pub", "--manifests-poll-interval=1s"}

	hello := string(h.BuildWasm(t, "manifests/examples/wasm/hello", "/run/hello.wasm"))
	build := func(file, word string) { h.WriteFile(t, file, strings.Replace(hello, "Hello, %s", word+", %s", 1)) }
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
	s := box.Start(t, append(flags, "--manifests-health-timeout=0")...)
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

	s.Stop(t)
	box.Start(t, append(flags, "--manifests-health-timeout=3s")...)
	h.WriteFile(t, "/run/site/crash.yaml", pod("crash", "exit 7", "", "readinessProbe: {exec: {command: ['false']}}"))
	push()
	box.Await(t, "lite status | grep 'went back from the bundle.*Pod default/crash'")
	box.Await(t, "kubectl get pod crash 2>&1 | grep NotFound")
	answers("Howdy")
	expect(t, box.Sh(t, "kubectl get replicasets --no-headers | wc -l"), "4")
}
