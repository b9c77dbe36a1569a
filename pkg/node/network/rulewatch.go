//go:build linux

package network

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// WatchRules calls changed after any program has changed any table, until ctx ends.
func WatchRules(ctx context.Context, changed func()) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_NETFILTER)
	if err != nil {
		return err
	}
	socket := os.NewFile(uintptr(fd), "nftables")
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)}); err != nil {
		return errors.Join(err, socket.Close())
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	go func() {
		// What a message says does not matter, so neither does one that is cut short or lost.
		for first := make([]byte, 1); ; changed() {
			if _, err := socket.Read(first); err != nil && !errors.Is(err, unix.ENOBUFS) {
				return
			}
		}
	}()
	return nil
}
