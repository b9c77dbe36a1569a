package device

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

// wallClock is the clock of one server, upstream's code included. Linux has no
// namespace for it and a static binary preloads nothing, so it is set as a
// debugger would: in the process's own copy of the kernel's clock_gettime.
type wallClock struct {
	memory   *os.File
	offsetAt int64
}

// shiftedClock asks the kernel, and adds the eight bytes after it to CLOCK_REALTIME's seconds.
var shiftedClock = []byte{
	0xb8, 228, 0, 0, 0, // mov eax, SYS_clock_gettime
	0x0f, 0x05, // syscall
	0x85, 0xff, // test edi, edi
	0x75, 10, // jnz to the ret
	0x48, 0x8b, 0x0d, 4, 0, 0, 0, // mov rcx, [rip+4]
	0x48, 0x01, 0x0e, // add [rsi], rcx
	0xc3, // ret
}

// startAt starts a server whose clock says this from its first instruction on.
func startAt(t *testing.T, dir datadir.Dir, now time.Time, flags ...string) (*h.Server, wallClock) {
	// A traced process answers only to the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := h.ServerCommand(t, dir, flags...)
	cmd.SysProcAttr.Ptrace = true
	var clock wallClock
	s := h.LaunchThen(t, dir, cmd, func() {
		pid := cmd.Process.Pid
		h.Must(syscall.Wait4(pid, nil, 0, nil)) // it stops once it is loaded
		clock = takeClock(t, pid)
		clock.set(now)
		must(t, syscall.PtraceDetach(pid))
	})
	s.WaitReady(t)
	return s, clock
}

func takeClock(t *testing.T, pid int) wallClock {
	mapping := regexp.MustCompile(`(?m)^(\w+)-(\w+) .*\[vdso\]`).FindStringSubmatch(
		string(h.Must(os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)))))
	start, end := h.Must(strconv.ParseInt(mapping[1], 16, 64)), h.Must(strconv.ParseInt(mapping[2], 16, 64))
	memory := h.Must(os.OpenFile(fmt.Sprintf("/proc/%d/mem", pid), os.O_RDWR, 0))
	t.Cleanup(func() { _ = memory.Close() })

	symbols := h.Must(h.Must(elf.NewFile(io.NewSectionReader(memory, start, end-start))).DynamicSymbols())
	entry := start + int64(symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "__vdso_clock_gettime" })].Value)
	// The mapping ends in section headers or padding, which no running program reads.
	offsetAt := end - 8
	code := offsetAt - int64(len(shiftedClock))
	h.Must(memory.WriteAt(shiftedClock, code))
	const jump, jumpSize = 0xe9, 5
	h.Must(memory.WriteAt(binary.LittleEndian.AppendUint32([]byte{jump}, uint32(code-entry-jumpSize)), entry))
	return wallClock{memory, offsetAt}
}

func (c wallClock) set(now time.Time) {
	h.Must(c.memory.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(now.Unix()-time.Now().Unix())), c.offsetAt))
}
