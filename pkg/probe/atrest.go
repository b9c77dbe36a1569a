package probe

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/ioerr"
	"github.com/lite/lite/pkg/lastrun"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/status"
)

// addAtRest adds what the data directory says of a server that does not answer.
func addAtRest(r *status.Report, dir datadir.Dir) {
	if text, err := os.ReadFile(dir.LastError()); err == nil {
		r.Problems = append(r.Problems, "the last server ended with: "+strings.TrimSpace(string(text)))
	}
	outOfMemory := ""
	if r.State == status.Down {
		outOfMemory = lastrun.OutOfMemory(dir)
		if outOfMemory != "" {
			r.Problems = append(r.Problems, outOfMemory)
		}
	} else if problem := ioerr.DescriptorsProblem(r.PID); problem != "" {
		r.Problems = slices.Insert(r.Problems, 0, problem)
	}
	if text, err := os.ReadFile(dir.Waiting()); err == nil && r.State == status.Starting {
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
	r.Version = backup.LastSetup(dir).Version
	lastrun.ReportUpgrade(r, dir)
	options := backup.StoreOptions(dir)
	if !sqlite.Exists(options) {
		return
	}
	stats, clean := sqlite.StatsAtRest(options)
	r.Datastore = &stats
	if stats.Loss != "" {
		r.Problems = append(r.Problems, status.LossProblem(stats.Loss))
	}
	if r.State == status.Down && !clean && outOfMemory == "" {
		r.Warnings = append(r.Warnings,
			"the last server was killed, crashed or lost power: the next start checks the database, and `journalctl -u lite` may say why")
	}
	backup.Report(r, dir)
	pki.ReportClock(r)
}
