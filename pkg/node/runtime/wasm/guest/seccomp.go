//go:build linux && (amd64 || arm64)

package guest

import (
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Where the kernel's seccomp_data has the call's number, its architecture, and the lower half of its first argument.
const numberAt, architectureAt, argumentAt = 0, 4, 16

// filterSystemCalls leaves every thread what Go's runtime and WASI need. Any other call fails, and so does making a process.
func filterSystemCalls(mayConnect bool) error {
	allowed := slices.Concat(architectureCalls, []uint32{
		// Go's runtime
		unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MPROTECT, unix.SYS_MADVISE, unix.SYS_MREMAP, unix.SYS_FUTEX, unix.SYS_SCHED_YIELD,
		unix.SYS_SCHED_GETAFFINITY, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY,
		unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK, unix.SYS_RESTART_SYSCALL,
		unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_TGKILL, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_GETRANDOM, unix.SYS_UNAME,
		unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2, unix.SYS_PPOLL,
		// Files
		unix.SYS_OPENAT, unix.SYS_OPENAT2, unix.SYS_CLOSE, unix.SYS_FCNTL, unix.SYS_READ, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_LSEEK,
		unix.SYS_PREAD64, unix.SYS_PWRITE64, unix.SYS_PWRITEV2, unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_FTRUNCATE, unix.SYS_FSTAT,
		unix.SYS_NEWFSTATAT, unix.SYS_STATFS, unix.SYS_GETDENTS64, unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT,
		unix.SYS_RENAMEAT2, unix.SYS_LINKAT, unix.SYS_SYMLINKAT, unix.SYS_READLINKAT, unix.SYS_UTIMENSAT,
		// The monitor's listeners
		unix.SYS_ACCEPT4, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME, unix.SYS_GETSOCKOPT, unix.SYS_SETSOCKOPT, unix.SYS_SHUTDOWN,
	})
	allow, deny := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}, bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	allowIf := func(test bpf.JumpTest, values ...uint32) (steps []bpf.Instruction) {
		for _, value := range values {
			steps = append(steps, bpf.JumpIf{Cond: test, Val: value, SkipFalse: 1}, allow)
		}
		return steps
	}
	byArgument := func(call uint32, tests []bpf.Instruction) []bpf.Instruction {
		return slices.Concat([]bpf.Instruction{
			bpf.JumpIf{Val: call, SkipFalse: uint8(len(tests) + 2)}, bpf.LoadAbsolute{Off: argumentAt, Size: 4},
		}, tests, []bpf.Instruction{deny})
	}
	steps := slices.Concat([]bpf.Instruction{
		bpf.LoadAbsolute{Off: architectureAt, Size: 4}, bpf.JumpIf{Val: architecture, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}, bpf.LoadAbsolute{Off: numberAt, Size: 4},
	}, allowIf(bpf.JumpEqual, allowed...), byArgument(unix.SYS_CLONE, allowIf(bpf.JumpBitsSet, unix.CLONE_THREAD)))
	if mayConnect {
		steps = slices.Concat(steps, byArgument(unix.SYS_SOCKET, allowIf(bpf.JumpEqual, unix.AF_INET, unix.AF_INET6)),
			allowIf(bpf.JumpEqual, unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_LISTEN, unix.SYS_SENDTO, unix.SYS_RECVFROM))
	}
	filter, err := bpf.Assemble(append(steps, deny))
	if err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_TSYNC|unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("filtering system calls: %w: the kernel needs CONFIG_SECCOMP_FILTER", errno)
	}
	return nil
}
