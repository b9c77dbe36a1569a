package status

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/lastrun"
	"github.com/lite/lite/pkg/pki"
)

// lowDisk is the free space under which scheduled backups stop.
const lowDisk = 64 << 20

// Disk describes the file system of the datastore.
type Disk struct {
	FreeBytes int64 `json:"freeBytes"`
	SizeBytes int64 `json:"sizeBytes"`
}

// Backups describes the cluster's usable backups in the backup directory.
type Backups struct {
	Count int `json:"count"`
	// Last is when the newest was taken, and LastFile is where it is.
	Last     time.Time `json:"last,omitzero"`
	LastFile string    `json:"lastFile,omitempty"`
}

// AddStorage adds what the host says whether a server runs or not: the disk and the backups.
func (r *Report) AddStorage(dir datadir.Dir) {
	var fs unix.Statfs_t
	// Some network file systems report no size at all.
	if unix.Statfs(dir.DB(), &fs) == nil && fs.Blocks > 0 {
		r.Disk = &Disk{FreeBytes: int64(fs.Bavail * uint64(fs.Bsize)), SizeBytes: int64(fs.Blocks * uint64(fs.Bsize))}
		if r.Disk.FreeBytes < lowDisk {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the disk of %s has %d MiB free: make room before new objects are refused",
				dir.DB(), r.Disk.FreeBytes>>20))
		}
	}
	list, err := backup.LastSetup(dir).Own(dir)
	if slices.Reverse(list); err != nil {
		r.Warnings = append(r.Warnings, err.Error()+": check --backup-dir")
	}
	r.Backups = &Backups{}
	for _, e := range list {
		*r.Backups = Backups{r.Backups.Count + 1, e.Created, e.Path}
	}
}

// AddClock warns of one that is not set.
func (r *Report) AddClock() {
	if now := time.Now(); pki.ClockIsUnset(now) {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the clock says %s, which CronJobs, tokens and timestamps go by: set it, or give the device a time server", now.UTC().Format(time.DateOnly)))
	}
}

// addAtRest adds what the data directory says of a server that does not answer.
func (r *Report) addAtRest(dir datadir.Dir) {
	if text, err := os.ReadFile(dir.LastError()); err == nil {
		r.Problems = append(r.Problems, "the last server ended with: "+strings.TrimSpace(string(text)))
	}
	outOfMemory := ""
	if r.State == Down {
		if outOfMemory = lastrun.OutOfMemory(dir); outOfMemory != "" {
			r.Problems = append(r.Problems, outOfMemory)
		}
	} else if problem := DescriptorsProblem(r.PID); problem != "" {
		r.Problems = slices.Insert(r.Problems, 0, problem)
	}
	if text, err := os.ReadFile(dir.Waiting()); err == nil && r.State == Starting {
		r.Problems = []string{"waiting for the part datastore: " + string(text)}
	}
	if err := dir.CheckFormat(); err != nil {
		r.Problems = append(r.Problems, err.Error())
		return
	}
	if keys := pki.In(dir.PKI()); keys.Exist() {
		r.Certificates = keys.Inspect(time.Now())
		r.Problems = append(r.Problems, pki.Problems(r.Certificates)...)
	}
	options := backup.StoreOptions(dir)
	if !datastore.Exists(options) {
		return
	}
	stats, clean := datastore.StatsAtRest(options)
	r.Datastore, r.Version = &stats, backup.LastSetup(dir).Version
	if stats.Loss != "" {
		r.Problems = append(r.Problems, LossProblem(stats.Loss))
	}
	if r.State == Down && !clean && outOfMemory == "" {
		r.Warnings = append(r.Warnings, "the last server was killed, crashed or lost power: the next start checks the database, and `journalctl -u lite` may say why")
	}
	r.AddStorage(dir)
	r.AddClock()
}
