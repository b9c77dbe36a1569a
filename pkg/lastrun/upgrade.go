package lastrun

import (
	"encoding/json"
	"os"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/status"
)

// NoteUpgrade is for ReportUpgrade.
func NoteUpgrade(dir datadir.Dir, u status.Upgrade) error {
	return atomicfile.WriteJSON(dir.Upgrade(), u)
}

// ReportUpgrade tells of the last `lite upgrade`, unless this version has come by another way since.
func ReportUpgrade(r *status.Report, dir datadir.Dir) {
	var u status.Upgrade
	if data, err := os.ReadFile(dir.Upgrade()); err != nil || json.Unmarshal(data, &u) != nil {
		return
	}
	switch {
	case u.State == status.UpgradeUndone && (r.Version == u.From || r.Version == ""):
		r.Warnf("the upgrade to %s was undone at %s, as %s: `journalctl -u lite -u lite-upgrade` has the details",
			u.To, u.Time.Format(time.RFC3339), u.Reason)
	case u.State == status.UpgradeStuck && (r.Version == u.To || r.Version == u.From || r.Version == ""):
		r.Warnf("the upgrade to %s is stuck, and each try restarts lite: %s: once that is mended, lite %s and its data may come back, "+
			"without the writes made since the upgrade, so run `lite backup create` first", u.To, u.Reason, u.From)
	case u.State == status.UpgradeOnTrial:
		r.Warnf("the upgrade to %s is on trial: if it fails, lite %s and its data come back, without the writes made meanwhile",
			u.To, u.From)
	case u.State != status.UpgradeDone || r.Version != u.To:
		return
	}
	r.Upgrade = &u
}
