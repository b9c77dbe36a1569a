//go:build !linux

package harness

import "syscall"

func endWithTest() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
