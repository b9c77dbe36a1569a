// Package ioerr tells a file that could not be read from one that is damaged.
// Only the second may be replaced or moved away.
package ioerr

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// DescriptorsRemedy is what to do when a process has run out of them.
const DescriptorsRemedy = "end the clients that hold connections open, " +
	"or raise the limit (LimitNOFILE in `systemctl edit lite`, or `ulimit -n`)"

// Unread reports whether the system failed to read a file that may well be whole.
func Unread(err error) bool {
	_, system := errors.AsType[syscall.Errno](err)
	return system && !errors.Is(err, fs.ErrNotExist)
}

// Explain adds the remedy to an error for which Unread is true.
func Explain(err error) error {
	switch {
	case errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("%w: lite has run out of file descriptors: %s", err, DescriptorsRemedy)
	case errors.Is(err, syscall.ENFILE):
		return fmt.Errorf("%w: the machine has run out of file descriptors: end what holds them, or raise fs.file-max", err)
	case errors.Is(err, syscall.EIO):
		return fmt.Errorf("%w: the disk is failing: see the kernel's log, and if it lasts, restore a backup onto another disk", err)
	}
	return err
}

// OutOfDescriptors returns an explained error if this process cannot open another file, or else nil.
func OutOfDescriptors() error {
	f, err := os.Open("/")
	if err == nil {
		_ = f.Close() // It was not written to.
	} else if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return Explain(errors.Unwrap(err))
	}
	return nil
}

// spareDescriptors is about what one backup or renewal of the certificates needs at a time.
const spareDescriptors = 8

// DescriptorsProblem says so if a process has run out of file descriptors. Otherwise it is empty.
func DescriptorsProblem(pid int) string {
	if pid == os.Getpid() {
		if err := OutOfDescriptors(); err != nil {
			return err.Error()
		}
	}
	limits, _ := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid)) // only Linux has these
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	_, rest, _ := strings.Cut(string(limits), "Max open files")
	soft, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	if limit, err := strconv.Atoi(soft); err == nil && len(open) > limit-spareDescriptors {
		return fmt.Sprintf("lite has run out of file descriptors, with %d of %d in use: %s", len(open), limit, DescriptorsRemedy)
	}
	return ""
}
