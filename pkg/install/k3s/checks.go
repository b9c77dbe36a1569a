//go:build linux

package k3s

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/hostfs"
)

const byHand = "move its objects as manifests, as \"Moving by hand\" in docs/k3s.md describes"

func (i *importer) checkSource() (err error) {
	isThisHosts := i.From == "" || filepath.Clean(i.From) == DefaultDir
	i.From, err = filepath.Abs(cmp.Or(i.From, i.flag("data-dir"), DefaultDir))
	if err != nil {
		return err
	}
	if _, err := os.ReadDir(i.server()); errors.Is(err, fs.ErrNotExist) && exists(filepath.Join(i.From, "agent")) {
		return fmt.Errorf("%s is an agent's: import the server, and then join this machine with `lite agent`", i.From)
	} else if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not the data directory of a k3s server: name that with --from", i.From)
	} else if err != nil {
		return err
	}
	switch {
	case exists(i.server("db", "etcd", "member")):
		return fmt.Errorf("this k3s keeps its cluster in embedded etcd, which lite cannot read: start k3s, and %s", byHand)
	case !exists(i.server("db", "state.db")):
		return fmt.Errorf("%s is missing, so this k3s has its datastore elsewhere: start k3s, and %s", i.server("db", "state.db"), byHand)
	}
	const stop = "run `systemctl disable --now k3s` and then `k3s-killall.sh`, which ends its pods"
	if inUse, err := isOpen(i.server("db", "state.db")); err != nil {
		return err
	} else if inUse {
		return fmt.Errorf("k3s is running: %s", stop)
	}
	if isThisHosts && hasPods() {
		if !i.DryRun {
			return fmt.Errorf("k3s's pods still run, and may write to their volumes: %s", stop)
		}
		i.ask("k3s's pods still run: %s", stop)
	}
	return nil
}

// isOpen looks for the lock that every connection to a database in WAL mode holds.
func isOpen(database string) (bool, error) {
	file, err := os.Open(database)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK, nil
}

// hasPods looks for the shims of k3s's containerd, which outlive k3s.
func hasPods() bool {
	processes, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
	return slices.ContainsFunc(processes, func(name string) bool {
		args, _ := os.ReadFile(name) // it may have ended
		return bytes.Contains(args, []byte("containerd-shim")) && bytes.Contains(args, []byte("\x00/run/k3s/containerd/containerd.sock"))
	})
}

func (i *importer) checkTarget() error {
	dir, from := hostfs.Resolve(string(i.DataDir)), hostfs.Resolve(i.From)
	for _, target := range []string{dir, hostfs.Resolve(i.Storage)} {
		if hostfs.Within(target, from) || hostfs.Within(from, dir) {
			return fmt.Errorf("%s overlaps k3s's own directory, which must stay as it is: choose another", target)
		}
	}
	if owner, other := i.DataDir.OtherOwner(); other {
		return fmt.Errorf("%s belongs to user %d, and a node runs as root: remove it, or pass another --data-dir", dir, owner.UID)
	}
	if exists(i.DataDir.Importing()) {
		return nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Taking the lock leaves the last two.
	harmless := []string{"lost+found", "lock", datadir.FormatName}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !slices.Contains(harmless, e.Name()) }) {
		return fmt.Errorf("%s is not empty, and an import makes a new cluster: stop any lite there and move it away, "+
			"or pass another --data-dir", dir)
	}
	return nil
}

// nearest returns the path, or else the closest directory above it that exists.
func nearest(path string) string {
	for !exists(path) {
		path = filepath.Dir(path)
	}
	return path
}

func (i *importer) checkSpace() error {
	needed, places := map[uint64]int64{}, map[uint64]string{}
	add := func(to string, size int64) {
		var stat unix.Stat_t
		_ = unix.Stat(nearest(to), &stat) // the copy tells why
		device := uint64(stat.Dev)        //nolint:unconvert // its type differs between systems
		needed[device], places[device] = needed[device]+size, nearest(to)
	}
	for _, c := range i.copies {
		add(c.to, c.size)
	}
	for _, o := range i.objects {
		add(i.DataDir.DB(), 2*int64(len(o.value)))
	}
	// What an earlier attempt has copied is about to be freed.
	for device, size := range needed {
		if space, err := hostfs.SpaceOf(places[device]); err == nil && space.Writable < size && !exists(i.DataDir.Importing()) {
			err := fmt.Errorf("the copy needs %s on the disk of %s, which has %s: free some, or put the volumes on another "+
				"with --default-local-storage-path", humanize.IBytes(uint64(size)), places[device], humanize.IBytes(uint64(space.Writable)))
			if !i.DryRun {
				return err
			}
			i.ask("%v", err)
		}
	}
	return nil
}
