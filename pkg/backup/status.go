package backup

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/status"
)

// lowDisk is the free space under which scheduled backups stop.
const lowDisk = 64 << 20

// Report adds what the host says whether a server runs or not: the disk and the backups.
func Report(r *status.Report, dir datadir.Dir) {
	var fs unix.Statfs_t
	// Some network file systems report no size at all.
	if unix.Statfs(dir.DB(), &fs) == nil && fs.Blocks > 0 {
		r.Disk = &status.Disk{FreeBytes: int64(fs.Bavail * uint64(fs.Bsize)), SizeBytes: int64(fs.Blocks * uint64(fs.Bsize))}
		if r.Disk.FreeBytes < lowDisk {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the disk of %s has %d MiB free: make room before new objects are refused",
				dir.DB(), r.Disk.FreeBytes>>20))
		}
	}
	list, err := LastSetup(dir).Own(dir)
	slices.Reverse(list)
	if err != nil {
		r.Warnings = append(r.Warnings, err.Error()+": check --backup-dir")
	}
	r.Backups = &status.Backups{}
	for _, e := range list {
		*r.Backups = status.Backups{Count: r.Backups.Count + 1, Last: e.Created, LastFile: e.Path}
	}
}
