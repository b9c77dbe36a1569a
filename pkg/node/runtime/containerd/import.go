//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// Import reads an uncompressed image archive into containerd.
func (c Config) Import(ctx context.Context, archive io.Reader) error {
	cmd := exec.CommandContext(ctx, "ctr", "--address", Socket(c.RunDir), "--namespace", "k8s.io",
		"images", "import", "--snapshotter", c.Snapshotter(), "-")
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = archive, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s (%w)", strings.TrimSpace(stderr.String()), err)
	}
	return c.Sync()
}

// Sync makes images durable. containerd does not sync what it unpacks, and a power cut would leave empty files.
func (c Config) Sync() error {
	root, err := os.Open(c.Root)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(root.Fd())), root.Close())
}
