//go:build linux

package guest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// wazero reads machine code into anonymous memory, at about four times the
// module's size. Mapped from a file, as any program's code is, it is shared by
// replicas and can be dropped under pressure. wazero's own file cannot be
// mapped, as the code in it starts at no page boundary. Without this, an idle pod
// of a 6 MB module has 39 MiB of its own, and not 20.
const codeFile = "code"

// machineCode is the largest range of executable memory without a file, by /proc/self/maps.
func machineCode(maps io.Reader) (code []byte) {
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		var start, end uintptr
		if fields := strings.Fields(lines.Text()); len(fields) == 5 && fields[1] == "r-xp" {
			if _, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end); err == nil && int(end-start) > len(code) {
				code = unsafe.Slice((*byte)(unsafe.Add(nil, start)), end-start)
			}
		}
	}
	return code
}

// shareCode maps the file in dir over the pages that are the same as its own. So it changes no byte, whatever the file holds.
func shareCode(dir string) error {
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return err
	}
	defer func() { _ = maps.Close() }()
	file, err := os.Open(filepath.Join(dir, codeFile))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	saved, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE)
	if err != nil {
		return err // as on a disk mounted noexec
	}
	loaded := machineCode(maps)
	if at, from, size := sameRun(loaded, saved, os.Getpagesize()); size > 0 {
		_, err = unix.MmapPtr(int(file.Fd()), int64(from), unsafe.Pointer(&loaded[at]), uintptr(size),
			unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_FIXED)
	}
	return errors.Join(err, unix.Munmap(saved))
}

// sameRun finds the whole pages around the middle of b that a has too. Either may have other code at its ends.
func sameRun(a, b []byte, page int) (inA, inB, size int) {
	same := func(i, j int) bool {
		return min(i, j) >= 0 && i+page <= len(a) && j+page <= len(b) && bytes.Equal(a[i:i+page], b[j:j+page])
	}
	for inB = len(b) / page / 2 * page; inA < len(a) && !same(inA, inB); {
		inA += page
	}
	for same(inA-page, inB-page) {
		inA, inB = inA-page, inB-page
	}
	for same(inA+size, inB+size) {
		size += page
	}
	return inA, inB, size
}
