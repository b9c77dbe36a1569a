package device

import (
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/test/datastore/smalldisk"
	h "github.com/lite/lite/test/harness"
)

// stallableDisk returns a lock. While it is held, the processes that this test
// starts from now on wait in every sync, and in every write of SQLite's. It makes the test parallel.
func stallableDisk(t *testing.T) sync.Locker {
	// The filter is this thread's, so the thread ends with the test, and kills every process that it
	// has started. It is taken while no other test runs, so that none of those is another's.
	runtime.LockOSThread()
	t.Parallel()
	calls := []uint32{unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_PWRITE64}
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for i, call := range calls {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jt: uint8(len(calls) - i)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, unix.SockFilter{
		Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF,
	})
	must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		t.Fatalf("installing a seccomp filter: %v", errno)
	}

	var stall sync.Mutex
	go func() {
		defer func() { _ = unix.Close(int(listener)) }()
		for {
			waiting := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
			if _, _ = unix.Poll(waiting, -1); waiting[0].Revents&unix.POLLHUP != 0 {
				return
			} else if waiting[0].Revents == 0 {
				continue
			}
			// These are seccomp_notif and seccomp_notif_resp, which both start with the call's id.
			var call [10]uint64
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV,
				uintptr(unsafe.Pointer(&call))); errno != 0 {
				continue // a signal has interrupted it, and it comes again
			}
			answer := [3]uint64{call[0], 0, unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE << 32}
			stall.Lock()
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
			stall.Unlock()
		}
	}()
	return &stall
}

func TestStorageStallsForAMinute(t *testing.T) {
	const stallFor, watchdog = time.Minute, 20 * time.Second
	disk, dir := stallableDisk(t), h.NewDir(t)
	cmd := h.ServerCommand(t, dir, "--node=simulated", "--backup-interval=1s")
	cmd.Env = append(cmd.Env, "WATCHDOG_USEC=20000000")
	systemd := listenAsSystemd(t, cmd)
	s := h.Launch(t, dir, cmd)
	s.WaitReady(t)

	written := make(chan error, 1)
	func() {
		disk.Lock()
		defer disk.Unlock()
		h.WriteFile(t, filepath.Join(dir.Manifests(), "notes"), "a change that is worth a backup")
		go func() {
			_, err := s.Client.CoreV1().Secrets("default").Create(t.Context(), &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: "stalled"},
			}, metav1.CreateOptions{})
			written <- err
		}()
		for range stallFor / watchdog {
			fed := systemd.count("WATCHDOG=1")
			time.Sleep(watchdog)
			if systemd.count("WATCHDOG=1") == fed {
				t.Error("systemd's watchdog would have ended lite")
			}
		}
		s.Lite(t, "status").Expect(t, 3, "the newest backup is stale")
	}()
	if err := <-written; err == nil {
		t.Error("a write was acknowledged that cannot have reached the disk in time")
	}
	expectWork(t, s, "after")
	h.Eventually(t, "a warning", s.LogHas("the disk is slow"))
	h.Eventually(t, "lite to be well", func() error { return s.Healthy(t) })
}

func TestStorageStallsDuringTheStart(t *testing.T) {
	disk, dir := stallableDisk(t), h.NewDir(t)
	cmd := h.ServerCommand(t, dir, "--node=simulated")
	systemd := listenAsSystemd(t, cmd)
	s := h.Launch(t, dir, cmd)
	systemd.await(t, "STATUS=starting: api", 1)
	func() {
		disk.Lock()
		defer disk.Unlock()
		// The stall lasts until the least patient of upstream's hooks has given up, after a minute.
		time.Sleep(time.Minute)
		h.Eventually(t, "the hook", s.LogHas("unable to perform initial IP and Port allocation check"))
	}()
	s.WaitReady(t)
	systemd.await(t, "EXTEND_TIMEOUT_USEC=", 1)
	expectWork(t, s, "after")
	s.Kubectl(t, "create", "service", "nodeport", "after", "--tcp=80")
}

func TestOnlyTheDataDirectoryIsWritable(t *testing.T) {
	t.Parallel()
	if !h.InNetworkNamespace(t) {
		return
	}
	// The root holds the binary and the data directory, and not even /proc or /dev.
	root := t.TempDir()
	must(t, unix.Mount("tmpfs", root, "tmpfs", 0, "size=1m"))
	t.Cleanup(func() { _ = unix.Unmount(root, unix.MNT_DETACH) })
	must(t, unix.Mount(h.Binary(t), h.WriteFile(t, filepath.Join(root, "lite"), ""), "", unix.MS_BIND, ""))
	dir := datadir.Dir(smalldisk.Mount(t, filepath.Join(root, "data"), 256)) // noexec
	must(t, unix.Mount("", root, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	inside := func(args ...string) h.Result {
		cmd := h.Command(t, args...)
		cmd.Path, cmd.Dir, cmd.Env, cmd.SysProcAttr.Chroot = "/lite", "/", []string{"LITE_DATA_DIR=/data"}, root
		return h.Run(t, cmd)
	}
	start := func() *h.Server {
		cmd := h.Command(t, "server", "--data-dir=/data", "--node=simulated", "--backup-interval=1s", "--secrets-encryption")
		cmd.Path, cmd.Dir, cmd.Env, cmd.SysProcAttr.Chroot = "/lite", "/", []string{}, root
		s := h.Launch(t, dir, cmd)
		s.WaitReady(t)
		return s
	}

	s := start()
	h.WriteFile(t, filepath.Join(dir.Manifests(), "app", "kustomization.yaml"), "configMapGenerator: [{name: built, literals: [a=b]}]")
	expectWork(t, s, "before")
	s.KubectlShows(t, "built-", "get", "configmaps")
	h.Eventually(t, "a scheduled backup", s.LogHas("took a scheduled backup"))
	archive := strings.TrimSpace(inside("backup", "create").Expect(t, 0).Stdout)
	inside("kubectl", "delete", "deployment", "before").Expect(t, 0)
	inside("certificate", "rotate").Expect(t, 0)
	inside("status").Expect(t, 0)
	s.Stop(t)

	inside("restore", archive).Expect(t, 0)
	start().Kubectl(t, "get", "deployment", "before")
}

func TestRenewalOnAFullDisk(t *testing.T) {
	t.Parallel()
	if !h.InNetworkNamespace(t) {
		return
	}
	dir := h.NewDir(t)
	keys := smalldisk.Mount(t, dir.PKI(), 1)
	h.StartIn(t, dir).Stop(t)
	free := smalldisk.Fill(t, keys)

	must(t, syscall.Sethostname([]byte("renamed")))
	s := h.StartIn(t, dir)
	s.Lite(t, "status").Expect(t, 3, "renewal fails", "no space left")
	free()
	h.Eventually(t, "the new name", func() error { return served(s).VerifyHostname("renamed") })
	s.Lite(t, "status").Expect(t, 0)
}
