// Package wallclock sets the time for one Go process.
package wallclock

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	h "github.com/lite/lite/test/harness"
)

// Clock is that of one process, upstream's code included. Linux has no
// namespace for it and a static binary preloads nothing, so it is set as a
// debugger would: in the process's own copy of the kernel's clock_gettime.
type Clock struct {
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

// Take leaves the time as it is.
func Take(t testing.TB, pid int) Clock {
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
	h.Must(memory.WriteAt(append(slices.Clone(shiftedClock), make([]byte, 8)...), code))
	const jump, jumpSize = 0xe9, 5
	h.Must(memory.WriteAt(binary.LittleEndian.AppendUint32([]byte{jump}, uint32(code-entry-jumpSize)), entry))
	return Clock{memory, offsetAt}
}

// Set moves it, and it runs on from there.
func (c Clock) Set(now time.Time) {
	h.Must(c.memory.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(now.Unix()-time.Now().Unix())), c.offsetAt))
}
