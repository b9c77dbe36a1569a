package backup

import (
	"fmt"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/status"
)

// lowDisk is the free space under which scheduled backups stop.
const lowDisk = 64 << 20

// Report adds what the host says whether a server runs or not: the disk and the backups.
func Report(r *status.Report, dir datadir.Dir) {
	if disk, _ := hostfs.SpaceOf(dir.DB()); disk.Total > 0 {
		r.Disk = &status.Disk{FreeBytes: disk.Free, SizeBytes: disk.Total}
		if r.Disk.FreeBytes < lowDisk {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the disk of %s has %d MiB free: make room before new objects are refused",
				dir.DB(), r.Disk.FreeBytes>>20))
		}
	}
	list, err := LastSetup(dir).Own(dir)

	if err != nil {
		r.Warnings = append(r.Warnings, err.Error()+": check --backup-dir")
	}
	r.Backups = &status.Backups{Count: len(list)}
	if last := lastUploaded(dir); last.URL != "" && r.State == status.Down {
		r.Backups.S3 = &status.Uploads{URL: last.URL, Last: last.Created}
	}
	if len(list) > 0 {
		r.Backups.Last, r.Backups.LastFile = list[0].Created, list[0].Path
	}
}
