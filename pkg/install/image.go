package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
)

// Image is a machine that is to be copied.
type Image struct{ config.Config }

// sharedByCopies are the entries of a data directory, and of its node directory, that tell no machine from another.
var (
	sharedByCopies = []string{
		datadir.FormatName, "lock", "cloned", "manifests", "images", "static", "sources", "volume-plugins", "node",
	}
	nodeSharedByCopies = []string{"containerd", "wasm"}
)

// Check refuses settings that would make all copies alike, or leave them unable to start.
func (i Image) Check() error {
	var problems config.Problems
	if i.Local.Name != "" {
		problems.Errorf("node-name: every copy would be %s: leave this out", i.Local.Name)
	}
	if i.Local.IP.IsValid() {
		problems.Errorf("node-ip: every copy would have %s: leave this out, or name the link in interfaces", i.Local.IP)
	}
	if i.Datastore.Shared() || i.DataDir.SharedWith() != "" {
		problems.Errorf("datastore-endpoint: every copy would be a server of that one cluster: install each of those by itself")
	}
	if i.Role == config.RoleAgent && i.Agent.Token.IsZero() {
		problems.Errorf("token: each copy needs one to join with, and an agent erases its own: stop lite, " +
			"and put a new one, which lasts until the last copy has booted, into the configuration or the token-file")
	}
	if !hasData(string(i.DataDir)) {
		problems.Errorf("data-dir: lite has never run in %s, so its copies have nothing in common", i.DataDir)
	}
	return problems.Err()
}

func (i Image) doomed() (paths []string, err error) {
	for _, in := range []struct {
		dir    string
		doomed func(name string) bool
	}{
		{string(i.DataDir), func(name string) bool { return datadir.IsOwn(name) && !slices.Contains(sharedByCopies, name) }},
		{i.DataDir.Node(), func(name string) bool { return !slices.Contains(nodeSharedByCopies, name) }},
		{i.Storage.Path, func(name string) bool {
			return strings.HasPrefix(name, "pvc-") || name == ".trash" || name == ".replaced" || name == ".restore.tmp"
		}},
	} {
		entries, err := os.ReadDir(in.dir)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if in.doomed(entry.Name()) {
				paths = append(paths, filepath.Join(in.dir, entry.Name()))
			}
		}
	}
	return paths, nil
}

// Prepare needs the server stopped, and its pods gone. It can be repeated.
func (i Image) Prepare() error {
	return i.DataDir.AsOwner(func() error {
		lock, err := i.DataDir.Lock()
		if err != nil {
			return err
		}
		defer func() { _ = lock.Unlock() }()
		paths, err := i.doomed()
		if err != nil {
			return err
		}
		for _, path := range paths {
			// A directory that is a mount of its own is only emptied.
			if err := os.RemoveAll(path); err != nil && !errors.Is(err, unix.EBUSY) {
				return fmt.Errorf("%w: mend that and run this again, or the copies are not each their own", err)
			}
		}
		defer unix.Sync()
		return atomicfile.Write(i.DataDir.Cloned(), nil, 0o600)
	})
}

// StopForImage also forgets the last upgrade, which no copy could go back from.
func (l Layout) StopForImage() error {
	if l.Guarding() {
		return errors.New("an upgrade is under way: wait for it")
	}
	if _, err := l.Systemctl("stop", unitName); err != nil {
		return err
	}
	return os.RemoveAll(l.UpgradeDir())
}
