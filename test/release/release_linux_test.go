// Package release checks the files of a release, and the container image. `make test-release` runs it.
package release

import (
	"debug/elf"
	"debug/macho"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/install/machine"
)

var dist = flag.String("dist", "", "the `directory` of the release")

// sh runs a script with no time limit, and returns its output.
func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, out, stderr.String())
	}
	return strings.TrimSpace(string(out))
}

func needRelease(t *testing.T) {
	t.Helper()
	if *dist == "" {
		t.Skip("run `make release test-release`")
	}
}

// The names of a release's files start with one of these, and then the version.
const full, core = "lite-", "lite-core-"

// artifact is the one file of a build whose name ends like this.
func artifact(t *testing.T, build, suffix string) string {
	t.Helper()
	files := slices.DeleteFunc(h.Must(filepath.Glob(filepath.Join(*dist, build+"*-"+suffix))), func(file string) bool {
		return build == full && strings.HasPrefix(filepath.Base(file), core)
	})
	if len(files) != 1 {
		t.Fatalf("want one %s*-%s in %s, got %v", build, suffix, *dist, files)
	}
	return files[0]
}

func unpack(t *testing.T, build, platform string) string {
	t.Helper()
	dir := t.TempDir()
	sh(t, `tar -xf "$1" -C "$2" --strip-components=1`, artifact(t, build, platform+".tar.xz"), dir)
	return dir
}

func clone(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "another place")
	sh(t, `umask 077; git clone --quiet "file://$1" "$2"`, h.Root(), dir)
	return dir
}

func TestLinux(t *testing.T) {
	needRelease(t)
	for _, c := range []struct{ platform, qemu, arches string }{
		{"linux-amd64", "qemu-x86_64-static", "amd64 x86_64"},
		{"linux-arm64", "qemu-aarch64-static", "arm64 aarch64"},
		{"linux-armv7", "qemu-arm-static", "armhf armv7hl"},
	} {
		t.Run(c.platform, func(t *testing.T) {
			dir, coreDir := unpack(t, full, c.platform), unpack(t, core, c.platform)
			deb, rpm := artifact(t, full, c.platform+".deb"), artifact(t, full, c.platform+".rpm")
			expectStatic(t, dir+"/lite")
			expectStatic(t, coreDir+"/lite")
			if got := sh(t, `echo $(dpkg-deb --field "$1" Architecture) $(rpm --dbpath "$3/rpm" -qp --qf '%{ARCH}' "$2")`,
				deb, rpm, dir); got != c.arches {
				t.Errorf("the packages are for %s, want %s", got, c.arches)
			}
			sh(t, `cd "$3"; dpkg-deb --extract "$1" deb; cmp deb/usr/bin/lite lite; cmp deb/usr/share/lite/node.conf systemd/node.conf
				rpm --dbpath "$3/rpm" -qp --dump "$2" | grep "^/usr/bin/lite .* $(sha256sum <lite | cut -c-64) "`, deb, rpm, dir)

			if c.platform == "linux-"+runtime.GOARCH {
				c.qemu = ""
			}
			quickStart(t, dir, dir, c.qemu)
			quickStart(t, coreDir, dir, c.qemu)
			if h.Must(os.Stat(coreDir+"/lite")).Size() >= h.Must(os.Stat(dir+"/lite")).Size() {
				t.Error("the core build is no smaller than the full one")
			}
		})
	}
}

func expectStatic(t *testing.T, path string) {
	binary := h.Must(elf.Open(path))
	defer func() { _ = binary.Close() }()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Errorf("%s is not static", path)
	}
}

// quickStart follows the README with an unpacked archive, and the kubectl of the one in fullDir.
func quickStart(t *testing.T, dir, fullDir, qemu string) {
	data := datadir.Dir(dir + "/data")
	lite := func(args ...string) *exec.Cmd {
		cmd := exec.Command(dir+"/lite", args...)
		if args[0] == "kubectl" {
			cmd = exec.Command(fullDir+"/lite", args...)
		}
		if qemu != "" {
			cmd = exec.Command(qemu, cmd.Args...)
		}
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "LITE_CONFIG=" + os.DevNull, "LITE_DATA_DIR=" + string(data)}
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		return cmd
	}
	s := h.Launch(t, data, lite("server", "--https-listen-port=0"))
	t.Log(h.Run(t, lite("version")).Expect(t, 0).Stdout, h.Run(t, lite("status", "--wait")).Expect(t, 0, "ready").Stdout)
	s.WaitReady(t)
	sh(t, `cp "$1/quickstart.yaml" "$2"`, dir, s.Dir.Manifests())
	h.Eventually(t, "the example's pods", func() error {
		return lite("kubectl", "-n", "demo", "wait", "pods", "--all", "--for=condition=PodScheduled=false").Run()
	})
	h.Run(t, lite("kubectl", "-n", "demo", "get", "greetings,deployments,replicasets,pods,services,endpointslices")).
		Expect(t, 0, "greeting.example.com/hello", "pod/web-", "endpointslice.discovery.k8s.io/web-")
	h.Run(t, lite("manifests", "list")).Expect(t, 0, "quickstart.yaml")
	h.Run(t, lite("backup", "create")).Expect(t, 0)
	s.Stop(t)
}

func TestDarwin(t *testing.T) {
	needRelease(t)
	binary := h.Must(macho.Open(unpack(t, full, "darwin-arm64") + "/lite"))
	defer func() { _ = binary.Close() }()
	if binary.Cpu != macho.CpuArm64 {
		t.Errorf("the binary is for %v", binary.Cpu)
	}
}

func TestChecksumsAndSize(t *testing.T) {
	needRelease(t)
	sh(t, `cd "$1"; sha256sum lite-* | diff - SHA256SUMS`, *dist)
	if size := h.Must(os.Stat(artifact(t, full, "linux-amd64.tar.xz"))).Size(); size > 32e6 {
		t.Errorf("the download for amd64 has %d bytes, which is over 32 MB", size)
	}
}

// The clone gets this make's variables through MAKEFLAGS. It shares Go's cache, so it links but does not compile.
func TestReproducible(t *testing.T) {
	needRelease(t)
	sh(t, `umask 077; TZ=Asia/Tokyo make -C "$1" release DIST=again; diff "$1/again/SHA256SUMS" "$2/SHA256SUMS"`, clone(t), *dist)
}

func TestPackagesUnderSystemd(t *testing.T) {
	needRelease(t)
	// Neither manager knows of the other's files, which is no matter on a scratch root.
	for format, c := range map[string]struct{ install, remove string }{
		"deb": {"dpkg -i /opt/lite.deb", "dpkg -r lite"},
		"rpm": {"rpm -U --replacepkgs --nodeps /opt/lite.rpm", "rpm -e lite"},
	} {
		t.Run(format, func(t *testing.T) {
			m := machine.Boot(t)
			m.Copy(t, artifact(t, full, "linux-"+runtime.GOARCH+"."+format), "/opt/lite."+format)
			m.Must(t, c.install)
			m.QuickStart(t, "/usr/share/lite/quickstart.yaml")
			m.Must(t, c.install+"; systemctl is-enabled lite; lite status")
			m.Prints(t, c.remove+" >&2; systemctl is-active lite || ls /var/lib/lite/format", "inactive\n/var/lib/lite/format")
			m.Must(t, c.install+"; lite kubectl -n demo get greeting hello")
		})
	}
}

func TestMakeInstallFromAClone(t *testing.T) {
	needRelease(t)
	source, root := clone(t), t.TempDir()
	sh(t, `make -C "$1" install DESTDIR="$2" PREFIX=/opt; cp "$1/manifests/examples/quickstart.yaml" "$2/opt/bin"; rm -rf "$1"`,
		source, root)
	quickStart(t, root+"/opt/bin", root+"/opt/bin", "")
}
