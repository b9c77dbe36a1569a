// Package console runs the web console's tests in Chromium, against the built binary. They are in pkg/server/console/web/test.
package console

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

const chromium = "chromium-headless-shell"

var install = sync.OnceValues(func() ([]byte, error) { return exec.Command("make", "-C", h.Root(), "console-tools").CombinedOutput() })

func prepare(t *testing.T) {
	t.Helper()
	t.Parallel()
	h.Require(t, "npm", chromium)
	if output, err := install(); err != nil {
		t.Fatalf("make console-tools: %v\n%s", err, output)
	}
}

// play runs a file of tests, which starts its own server from the binary. The words of via come before the command.
func play(t *testing.T, file, binary string, dir datadir.Dir, via ...string) {
	t.Helper()
	args := append(via, "node", "node_modules/@playwright/test/cli.js", "test", file)
	// For its environment, and to end with the test.
	cmd := h.Command(t)
	cmd.Path, cmd.Args, cmd.Dir = h.Must(exec.LookPath(args[0])), args, filepath.Join(h.Root(), "pkg/server/console/web")
	cmd.Env = append(cmd.Env, "LITE_BINARY="+binary, "LITE_DATA_DIR="+string(dir),
		"CHROMIUM="+h.Must(exec.LookPath(chromium)), "OUTPUT_DIR="+t.TempDir())
	// Each test has its own time limit. That of h.Run, which is for one command, would cut a whole file short on a busy machine.
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
}

func TestOnTheSimulatedNode(t *testing.T) {
	prepare(t)
	play(t, "simulated.spec.ts", h.Binary(t), h.NewDir(t))
}

func TestOnARealNode(t *testing.T) {
	prepare(t)
	if !box.Enter(t, t.TempDir()) {
		return
	}
	box.WriteArchive(t, filepath.Join(box.Data.Images(), "busybox.tar"), box.Busybox(t, "busybox:1.37"))
	box.Sh(t, `ip netns add phone; ip link add eth0 type veth peer name eth0 netns phone
		ip address add 198.51.100.2/24 dev eth0; ip link set eth0 up; ip route add default via 198.51.100.1
		ip -n phone address add 198.51.100.1/24 dev eth0; ip -n phone link set eth0 up; ip -n phone link set lo up
		# Chromium drops its requests when its host gains an address, as it would a link-local one.
		ip netns exec phone sh -c 'echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6' || true`)
	// The browser's host has mounts of its own too, so lite goes back to both of the device's.
	onDevice := h.WriteFile(t, filepath.Join(t.TempDir(), "lite"),
		fmt.Sprintf("#!/bin/sh\nexec nsenter --target 1 --net --mount %q \"$@\"\n", h.Binary(t)))
	box.Sh(t, "chmod +x "+onDevice)
	play(t, "node.spec.ts", onDevice, box.Data, "ip", "netns", "exec", "phone")
}
