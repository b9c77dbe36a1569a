// Package vm runs the local node where no namespace can: under systemd, on
// cgroup v2, in 512 MB, and through a real reboot. `make test-vm` runs it.
package vm

import (
	"flag"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
	"github.com/lite/lite/test/install/machine"
	"github.com/lite/lite/test/node/box"
)

var (
	image    = flag.String("machine", "", "the `directory` of vmlinuz, initrd.img and root.img")
	released = flag.String("released", "", "the `binary` of the last release")
)

// newFiles returns the directory of a device's second disk.
func newFiles(t *testing.T, script string) string {
	if *image == "" {
		t.Skip("run `make test-vm`")
	}
	t.Parallel()
	h.RequireRoot(t, "qemu-system-x86_64", "mkfs.ext4", "socat")
	files := t.TempDir()
	box.WriteArchive(t, filepath.Join(files, "busybox.tar"), box.Busybox(t, "busybox:1.37"))
	h.Run(t, exec.Command("cp", "common.sh", filepath.Join(h.Root(), "manifests/examples/web.yaml"), files)).Expect(t, 0)
	h.Run(t, exec.Command("cp", h.Binary(t), filepath.Join(files, "lite"))).Expect(t, 0)
	h.Run(t, exec.Command("cp", script, filepath.Join(files, "device.sh"))).Expect(t, 0)
	machine.BuildBroken(t, filepath.Join(files, "broken"))
	return files
}

func TestDevice(t *testing.T) {
	files := newFiles(t, "device.sh")
	// The example's own module takes an emulated processor minutes to compile.
	h.BuildWasm(t, "test/node/testdata/guest", filepath.Join(files, "hello.wasm"))
	h.Run(t, exec.Command("cp", filepath.Join(h.Root(), "manifests/examples/wasm/hello/hello.yaml"), files)).Expect(t, 0)
	h.Run(t, exec.Command("make", "-C", h.Root(), "test-deb", "BINARY="+h.Binary(t), "DEB="+filepath.Join(files, "lite.deb"))).Expect(t, 0)
	run(t, files, "none")
}

func TestYearsWithoutAVisit(t *testing.T) {
	files := newFiles(t, "years.sh")
	h.Run(t, exec.Command("cp", *released, filepath.Join(files, "released"))).Expect(t, 0)
	const inside = "10.0.2.100:9000"
	storage, key := stores.StartS3(t), h.Must(age.GenerateHybridIdentity())
	h.WriteFile(t, filepath.Join(files, "key.txt"), key.String())
	h.WriteFile(t, filepath.Join(files, "settings"),
		fmt.Sprintf("s3=%s\nrecipient=%s\nreach=%q\n", inside, key.Recipient(), strings.Join(stores.Reach(inside), " ")))
	// The device reaches that one port, and nothing else.
	run(t, files, "user,model=virtio-net-pci,restrict=on,guestfwd=tcp:"+inside+"-cmd:socat - TCP:"+storage.Address)
}

func run(t *testing.T, files, nic string) {
	disk := filepath.Join(t.TempDir(), "files.img")
	h.Run(t, exec.Command("mkfs.ext4", "-q", "-d", files, disk, "512M")).Expect(t, 0)
	var console h.Buffer
	// On QEMU's default processor, which lacks SSE4.1, wazero would interpret.
	cmd := exec.CommandContext(t.Context(), "qemu-system-x86_64", "-cpu", "Nehalem", "-m", "512",
		"-nic", nic, "-display", "none", "-serial", "stdio", "-rtc", "base=1970-01-02",
		"-kernel", "vmlinuz", "-initrd", "initrd.img", "-append",
		"root=/dev/vda rw console=ttyS0 quiet systemd.show_status=no systemd.getty_auto=no systemd.mask=serial-getty@ttyS0.service",
		"-drive", "file=root.img,format=raw,if=virtio,snapshot=on", "-drive", "file="+disk+",format=raw,if=virtio,readonly=on")
	cmd.Dir, cmd.Stdout, cmd.Stderr = *image, io.MultiWriter(&console, t.Output()), t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil || !strings.Contains(console.String(), "== all passed") {
		t.Errorf("the device did not get through its script: %v", err)
	}
}
