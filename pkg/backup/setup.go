package backup

import (
	"cmp"
	"encoding/json"
	"os"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/ioerr"
	"github.com/lite/lite/pkg/version"
)

// Setup is what backups need to know of a server. Each server records its own,
// so that a backup of a stopped one covers the same directories.
type Setup struct {
	Version    string `json:"version"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// BackupDir is empty for the default.
	BackupDir     string   `json:"backupDir,omitempty"`
	ManifestsDirs []string `json:"manifestsDirs,omitempty"`
	// Storage is empty for the default.
	Storage     string   `json:"storage,omitempty"`
	ConfigFiles []string `json:"configFiles,omitempty"`
	Recipients  []string `json:"recipients,omitempty"`
}

// SetupOf is that of this lite under a configuration.
func SetupOf(cfg config.Config) Setup {
	return Setup{
		Version: version.Lite(), Kubernetes: version.Kubernetes, BackupDir: cfg.Datastore.BackupDir, ManifestsDirs: cfg.ManifestsDirs,
		Storage: cfg.Storage.Path, ConfigFiles: cfg.Files(), Recipients: cfg.Backup.Recipients,
	}
}

func (s Setup) storage(dir datadir.Dir) string { return cmp.Or(s.Storage, dir.Storage()) }

// Dir returns the backup directory.
func (s Setup) Dir(dir datadir.Dir) string { return cmp.Or(s.BackupDir, dir.Backups()) }

func setupFile(dir datadir.Dir) string { return dir.Join("last-run.json") }

// LastSetup returns the setup of the last server on dir. If that is not known,
// it returns the defaults.
func LastSetup(dir datadir.Dir) Setup {
	s, _ := readSetup(dir)
	return s
}

// readSetup fails only if there may be a record that cannot be read now.
func readSetup(dir datadir.Dir) (s Setup, err error) {
	data, err := os.ReadFile(setupFile(dir))
	if ioerr.Unread(err) {
		return Setup{}, ioerr.Explain(err)
	} else if err != nil || json.Unmarshal(data, &s) != nil {
		return Setup{}, nil
	}
	return s, nil
}

// record leaves out the defaults, which follow the data directory if it moves.
func (s Setup) record(dir datadir.Dir) error {
	s.ManifestsDirs = s.otherManifests(dir)
	if s.BackupDir == dir.Backups() {
		s.BackupDir = ""
	}
	if s.Storage == dir.Storage() {
		s.Storage = ""
	}
	return atomicfile.WriteJSON(setupFile(dir), s)
}

// StampFiles are those that say which lite a data directory is of.
func StampFiles(dir datadir.Dir) []string {
	return []string{dir.Join(datadir.FormatName), setupFile(dir)}
}
