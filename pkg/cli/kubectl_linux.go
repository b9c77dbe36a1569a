//go:build !core

package cli

import "golang.org/x/sys/unix"

func memoryFile() (int, error) { return unix.MemfdCreate("kubeconfig", 0) }
