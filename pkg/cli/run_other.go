//go:build !linux

package cli

import "syscall"

// endWithParent can ask for nothing here: only Linux has a parent-death signal.
func endWithParent() *syscall.SysProcAttr { return nil }
