// Package node tests --node=local with real containers, each test on a machine of its own.
package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

const (
	image = "busybox:1.37"

	// The box is on a network with one other host, which is a namespace inside it.
	device, neighbour = "198.51.100.2", "198.51.100.1"
	outside           = "ip netns exec outside "
	plugIn            = `ip netns add outside; ip link add eth0 type veth peer name eth0 netns outside
		ip address add ` + device + `/24 dev eth0; ip link set eth0 up; ip route add default via ` + neighbour + `
		ip -n outside address add ` + neighbour + `/24 dev eth0; ip -n outside link set eth0 up; ip -n outside link set lo up`

	get = "busybox timeout 3 busybox wget -qO- "
)

// enter puts lite and kubectl on the PATH of a new box, and busybox in its images directory.
func enter(t *testing.T, disk string) bool {
	t.Helper()
	if !box.Enter(t, disk) {
		return false
	}
	box.Sh(t, fmt.Sprintf("mkdir /run/bin; ln -s %q /run/bin/lite; ln -s lite /run/bin/kubectl", h.Binary(t)))
	if err := os.Setenv("PATH", "/run/bin:"+os.Getenv("PATH")); err != nil {
		t.Fatal(err)
	}
	if archive := filepath.Join(box.Data.Images(), "busybox.tar"); box.Try(t, "test -e "+archive).Code != 0 {
		box.WriteArchive(t, archive, box.Busybox(t, image))
	}
	return true
}

// alone is enter for a test that needs one boot.
func alone(t *testing.T) bool {
	t.Helper()
	t.Parallel()
	return enter(t, t.TempDir())
}

// pod is the YAML of one that runs a script. The last two continue the pod's and the container's mappings.
func pod(name, script, spec, container string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}}, spec: {terminationGracePeriodSeconds: 0,
  containers: [{name: main, image: %q, command: [sh, -c, %s], %s}], %s}}
`, name, image, strconv.Quote(script), container, spec)
}

// serve answers HTTP on port 80 with the pod's name, and at /cgi-bin/peer with the client's address.
const serve = `mkdir -p /tmp/cgi-bin; cd /tmp; hostname >index.html
	printf '#!/bin/sh\necho; echo $REMOTE_ADDR' >cgi-bin/peer; chmod +x cgi-bin/peer; exec httpd -f -p 0.0.0.0:80`

func service(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

func awaitPods(t *testing.T, names ...string) {
	t.Helper()
	box.Await(t, "kubectl wait --timeout=5s --for=condition=Ready pod "+strings.Join(names, " "))
}

// drop puts the README's example into the manifests directory.
func drop(t *testing.T) {
	t.Helper()
	box.Sh(t, fmt.Sprintf("cp %q %s", filepath.Join(h.Root(), "manifests/examples/web.yaml"), box.Data.Manifests()))
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
