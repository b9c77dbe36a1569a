// Package vm runs the local node where no namespace can: under systemd, on
// cgroup v2, in 512 MB, and through a real reboot. `make test-vm` runs it.
package vm

import (
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

var machine = flag.String("machine", "", "the `directory` of vmlinuz, initrd.img and root.img")

func TestDevice(t *testing.T) {
	if *machine == "" {
		t.Skip("run `make test-vm`")
	}
	h.RequireRoot(t, "qemu-system-x86_64", "mkfs.ext4")
	files, disk := t.TempDir(), filepath.Join(t.TempDir(), "files.img")
	box.WriteArchive(t, filepath.Join(files, "busybox.tar"), box.Busybox(t, "busybox:1.37"))
	// The example's own module takes an emulated processor minutes to compile.
	h.BuildWasm(t, "test/node/testdata/guest", filepath.Join(files, "hello.wasm"))
	examples := filepath.Join(h.Root(), "manifests/examples")
	h.Run(t, exec.Command("cp", "device.sh", examples+"/web.yaml", examples+"/wasm/hello/hello.yaml", h.Binary(t), files)).Expect(t, 0)
	h.Run(t, exec.Command("make", "-C", h.Root(), "test-deb", "BINARY="+h.Binary(t), "DEB="+filepath.Join(files, "lite.deb"))).Expect(t, 0)
	h.Run(t, exec.Command("mkfs.ext4", "-q", "-d", files, disk, "512M")).Expect(t, 0)

	var console h.Buffer
	// On QEMU's default processor, which lacks SSE4.1, wazero would interpret.
	cmd := exec.CommandContext(t.Context(), "qemu-system-x86_64", "-cpu", "Nehalem", "-m", "512",
		"-nic", "none", "-display", "none", "-serial", "stdio", "-rtc", "base=1970-01-02",
		"-kernel", "vmlinuz", "-initrd", "initrd.img", "-append",
		"root=/dev/vda rw console=ttyS0 quiet systemd.show_status=no systemd.getty_auto=no systemd.mask=serial-getty@ttyS0.service",
		"-drive", "file=root.img,format=raw,if=virtio,snapshot=on", "-drive", "file="+disk+",format=raw,if=virtio,readonly=on")
	cmd.Dir, cmd.Stdout, cmd.Stderr = *machine, io.MultiWriter(&console, os.Stdout), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil || !strings.Contains(console.String(), "== all passed") {
		t.Errorf("the device did not get through its script: %v", err)
	}
}
