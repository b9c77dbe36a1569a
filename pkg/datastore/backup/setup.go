package backup

import (
	"cmp"
	"encoding/json"
	"os"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
)

// Setup is what backups need to know of a server. Each server records its own,
// so that a backup of a stopped one covers the same directories.
type Setup struct {
	Version string `json:"version"`
	// BackupDir is empty for the default.
	BackupDir     string   `json:"backupDir,omitempty"`
	ManifestsDirs []string `json:"manifestsDirs,omitempty"`
}

// Dir returns the backup directory.
func (s Setup) Dir(dir datadir.Dir) string { return cmp.Or(s.BackupDir, dir.Backups()) }

func setupFile(dir datadir.Dir) string { return dir.Join("last-run.json") }

// LastSetup returns the setup of the last server on dir. If that is not known,
// it returns the defaults.
func LastSetup(dir datadir.Dir) Setup {
	var s Setup
	if data, err := os.ReadFile(setupFile(dir)); err != nil || json.Unmarshal(data, &s) != nil {
		return Setup{}
	}
	return s
}

// record leaves out the defaults, which follow the data directory if it moves.
func (s Source) record() error {
	setup := Setup{Version: s.Version, ManifestsDirs: s.otherManifests()}
	if s.BackupDir != s.DataDir.Backups() {
		setup.BackupDir = s.BackupDir
	}
	data, err := json.Marshal(setup)
	if err != nil {
		return err
	}
	return atomicfile.Write(setupFile(s.DataDir), append(data, '\n'), 0o600)
}
