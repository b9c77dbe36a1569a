package release

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

// containerAddress exists only in the container's own network namespace.
const containerAddress = "192.0.2.2"

type image struct {
	root string

	User                 string
	Env, Entrypoint, Cmd []string
	Volumes              map[string]struct{}
	Healthcheck          struct{ Test []string }
}

// buildImage builds the Dockerfile's final stage. The first stage's script runs
// on this host, on the files that .dockerignore lets through, so nothing is pulled.
func buildImage(t *testing.T) image {
	source, work := clone(t), t.TempDir()
	out := sh(t, `cd "$2"
		buildah() { command buildah --root "$PWD/store" --runroot "$PWD/run" --storage-driver vfs "$@"; }
		build() { buildah build --pull-never --isolation chroot --format docker "$@" >&2; }

		printf 'FROM scratch\nCOPY . /src\n' >context.Dockerfile
		build --file "$PWD/context.Dockerfile" --tag context "$1"
		(cd "$(buildah mount "$(buildah from --pull-never context)")/src" && scripts/image-root.sh "$2/stage/out" >&2)

		{ printf 'FROM scratch AS build\nCOPY out /out\n'; sed -n '/^FROM scratch/,$p' "$1/Dockerfile"; } >stage/Dockerfile
		build --tag lite stage
		buildah mount "$(buildah from --pull-never lite)"
		buildah inspect --type image lite`, source, work)
	root, inspected, _ := strings.Cut(out, "\n")
	var info struct{ Docker struct{ Config image } }
	if err := json.Unmarshal([]byte(inspected), &info); err != nil {
		t.Fatal(err)
	}
	info.Docker.Config.root = root
	return info.Docker.Config
}

// command runs a program of the image as an engine would, after a prefix that picks the namespaces.
func (i image) command(prefix []string, args ...string) *exec.Cmd {
	cmd := exec.Command(prefix[0], slices.Concat(prefix[1:], []string{"env", "-i"}, i.Env,
		[]string{h.Must(exec.LookPath("chroot")), "--userspec=" + i.User, i.root}, args)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func TestImage(t *testing.T) {
	needRelease(t)
	h.RequireRoot(t, "buildah", "ip", "unshare", "nsenter")
	i := buildImage(t)
	if _, ok := i.Volumes["/var/lib/lite"]; !ok || len(i.Healthcheck.Test) < 2 {
		t.Fatalf("want a volume and a health check, got %+v", i)
	}
	health := i.Healthcheck.Test[1:]
	h.Run(t, i.command([]string{"env"}, health...)).Expect(t, 1, "down")

	// The root is read-only, as with --read-only.
	s := h.Launch(t, datadir.Dir(i.root+"/var/lib/lite"), i.command([]string{"unshare", "--net", "--mount", "sh", "-ec", `
		ip link set lo up; ip address add ` + containerAddress + `/32 dev lo
		mkdir "$0/proc"; mount --bind "$0" "$0"; mount -t proc proc "$0/proc"
		mount --bind "$0/var/lib/lite" "$0/var/lib/lite"; mount -o remount,bind,ro "$0"; exec "$@"`, i.root,
	}, slices.Concat(i.Entrypoint, i.Cmd)...))
	// A change of user clears Pdeathsig, so only the test's cleanup ends it.
	pid := s.Cmd.Process.Pid
	inside := []string{"nsenter", "--net", "--mount", fmt.Sprint("--target=", pid)}
	h.Eventually(t, "the container to be healthy", func() error { return i.command(inside, health...).Run() })
	if owner := sh(t, `ps -o uid= -p $1`, fmt.Sprint(pid)); owner == "0" {
		t.Error("the server runs as root")
	}

	url := "https://" + publish(t, pid, containerAddress+":6443")
	kubeconfig := h.Run(t, i.command(inside, "lite", "kubeconfig", "--server", url)).Expect(t, 0).Stdout
	kubectl := []string{"kubectl", "--kubeconfig", h.WriteFile(t, filepath.Join(t.TempDir(), "kubeconfig"), kubeconfig)}
	client := exec.Command(i.root+"/usr/bin/lite", append(kubectl, "create", "configmap", "from-the-host")...)
	client.Env = []string{"HOME=" + t.TempDir()}
	h.Run(t, client).Expect(t, 0, "created")
	h.Run(t, i.command(inside, "lite", "kubectl", "get", "configmap", "from-the-host")).Expect(t, 0)
	s.Stop(t)
}

// publish forwards a port of the host's loopback to an address in a process's network namespace.
func publish(t *testing.T, pid int, address string) string {
	listener, namespace := h.Must(net.Listen("tcp", "127.0.0.1:0")), h.Must(os.Open(fmt.Sprintf("/proc/%d/ns/net", pid)))
	t.Cleanup(func() { _, _ = listener.Close(), namespace.Close() })
	forward := func(outer net.Conn) {
		defer func() { _ = outer.Close() }()
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		if unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET) != nil {
			return
		}
		inner, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		go func() { _, _ = io.Copy(inner, outer); _ = inner.Close() }()
		_, _ = io.Copy(outer, inner)
	}
	go func() {
		for outer, err := listener.Accept(); err == nil; outer, err = listener.Accept() {
			go forward(outer)
		}
	}()
	return listener.Addr().String()
}
